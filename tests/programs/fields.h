/* Splits a line of a test program's input: a word, and then its fields, each after a tab. */
#ifndef TG_TESTS_PROGRAMS_FIELDS_H
#define TG_TESTS_PROGRAMS_FIELDS_H

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_FIELDS = 10
};

struct fields {
    const char *word, *texts[MAX_FIELDS];
    int64_t numbers[MAX_FIELDS];
};

static inline struct fields split(char *line)
{
    struct fields fields = {strsep(&line, "\t\n")};
    for (int i = 0; i < MAX_FIELDS; i++) {
        fields.texts[i] = line ? strsep(&line, "\t\n") : "";
        fields.numbers[i] = strtoll(fields.texts[i], NULL, 10);
    }
    return fields;
}

#endif
