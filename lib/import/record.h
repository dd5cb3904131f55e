/* An event as Chrome's format has it, before anything is made of its category or arguments. */
#ifndef TG_IMPORT_RECORD_H
#define TG_IMPORT_RECORD_H

#include "import/words.h"

/* A string is a word, or else this bit and its offset in the text that follows the record's arguments. */
#define TG_OWN_TEXT 0x80000000U

enum tg_shape {
    TG_SHAPE_SLICE,
    TG_SHAPE_SPAN, /* need not nest */
    TG_SHAPE_MARK,
    TG_SHAPE_COUNTER,
    TG_SHAPE_BEGIN,
    TG_SHAPE_END,
    TG_SHAPE_SPAN_BEGIN,
    TG_SHAPE_SPAN_END,
    TG_SHAPE_FLOW_START,
    TG_SHAPE_FLOW_STEP,
    TG_SHAPE_FLOW_END,
    TG_SHAPE_FLOW_END_AT_NEXT, /* at the thread's next slice, not the one around it */
};

struct tg_file_record {
    int64_t start, duration;
    uint64_t id;   /* of a flow or a span */
    uint32_t size; /* with the arguments and text */
    uint32_t name, category, thread, arg_count;
    uint8_t shape, flags;
    struct tg_arg args[];
};

/* A record in the making. A zeroed draft is empty. */
struct tg_draft {
    int64_t start, duration;
    uint64_t id;
    uint32_t name, category, thread;
    uint8_t shape, flags;
    TG_ARRAY(struct tg_arg) args;
    uint64_t keys_seen; /* a bit for each key, modulo 64 */
    struct tg_bytes text;
};

void tg_draft_clear(struct tg_draft *draft);
void tg_draft_free(struct tg_draft *draft);
uint32_t tg_draft_string(struct tg_draft *draft, struct tg_words *words, const char *text, size_t length);
const char *tg_draft_text(const struct tg_draft *draft, const struct tg_words *words, uint32_t string);

/* Appends the record, padded so that another can follow. */
void tg_draft_pack(const struct tg_draft *draft, struct tg_bytes *records);
void tg_draft_unpack(struct tg_draft *draft, const struct tg_file_record *record);

/* Replaces an argument of the same name. */
void tg_draft_set(struct tg_draft *draft, struct tg_arg arg);

/* Adds a record's arguments, which replace any of the same name. */
void tg_draft_merge(struct tg_draft *draft, struct tg_words *words, const struct tg_file_record *record);

static inline const char *tg_record_text(const struct tg_file_record *record, const struct tg_words *words,
                                         uint32_t string)
{
    return string & TG_OWN_TEXT ? (const char *)(record->args + record->arg_count) + (string & ~TG_OWN_TEXT)
                                : tg_words_get(words, string);
}

/* The argument's value if it is an integer, in quotes or not. */
int64_t tg_record_integer(const struct tg_file_record *record, const struct tg_words *words, enum tg_word key,
                          int64_t otherwise);

/* The text of a string or JSON argument, or "". */
const char *tg_record_string(const struct tg_file_record *record, const struct tg_words *words,
                             enum tg_word key);

#endif
