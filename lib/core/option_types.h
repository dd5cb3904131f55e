/* The types of options: how the text that a user gave becomes the value of a field.
 * A type that only one command needs is defined in that command's file. */
#ifndef TG_CORE_OPTION_TYPES_H
#define TG_CORE_OPTION_TYPES_H

#include <stdbool.h>
#include <stddef.h>

/* The field that receives an option's value. */
struct tg_option_field {
    void *value;
    size_t size;
    const char *words; /* the words that a choice or a set allows, separated by | or a comma */
};

struct tg_option_type {
    bool (*parse)(const char *text, struct tg_option_field field);
    const char *expected;  /* completes the message "'x' is not ..." */
    const char *complaint; /* if not NULL, completes the message "'x' ..." instead */
};

/* The field of each type is an int64_t, unless the comment names another. */
extern const struct tg_option_type tg_type_text, tg_type_list; /* char[] */
extern const struct tg_option_type tg_type_interval;           /* struct tg_interval */
extern const struct tg_option_type tg_type_time_interval;      /* struct tg_interval, in nanoseconds */
extern const struct tg_option_type tg_type_choice;             /* the word's index */
extern const struct tg_option_type tg_type_set;                /* a bit for each word's index */
extern const struct tg_option_type tg_type_seconds;            /* nanoseconds */
extern const struct tg_option_type tg_type_count, tg_type_positive, tg_type_ppm, tg_type_size;
extern const struct tg_option_type tg_type_spool_size, tg_type_sample_rate, tg_type_signal, tg_type_flag;

#endif
