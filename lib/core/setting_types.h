/* How the text of a setting becomes its value. Every field is an int64_t unless noted. */
#ifndef TG_CORE_SETTING_TYPES_H
#define TG_CORE_SETTING_TYPES_H

#include <stdbool.h>
#include <stddef.h>

struct tg_setting_field {
    void *value;
    size_t size;
    const char *words; /* of a choice or a set */
};

struct tg_setting_type {
    bool (*parse)(const char *text, struct tg_setting_field field);
    const char *expected; /* completes "'x' is not ..." */
};

extern const struct tg_setting_type tg_type_text, tg_type_list; /* char[] */
extern const struct tg_setting_type tg_type_interval;           /* struct tg_interval */
extern const struct tg_setting_type tg_type_choice;             /* the word's index */
extern const struct tg_setting_type tg_type_set;                /* a bit for each word's index */
extern const struct tg_setting_type tg_type_seconds;            /* nanoseconds */
extern const struct tg_setting_type tg_type_count, tg_type_positive, tg_type_ppm, tg_type_size;
extern const struct tg_setting_type tg_type_signal, tg_type_flag;

#endif
