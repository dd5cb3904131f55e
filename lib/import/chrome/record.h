/* A record is one event as Chrome's format has it, before its category and arguments are interpreted. It is a
 * single block of bytes, so that it can be sorted through a file:
 *
 *   | struct tg_file_record | args[arg_count] | texts that are not interned | padding to 8 bytes |
 *
 * A draft is the growable form in which a record is put together. It owns its arrays. */
#ifndef TG_IMPORT_CHROME_RECORD_H
#define TG_IMPORT_CHROME_RECORD_H

#include "import/builder.h"
#include "import/chrome/interned.h"

/* A string is an interned id, or else this bit plus its offset in the record's own text. */
#define TG_OWN_TEXT 0x80000000U

enum tg_record_type {
    TG_RECORD_SLICE,
    TG_RECORD_SPAN, /* It is asynchronous, and need not nest. */
    TG_RECORD_MARK,
    TG_RECORD_COUNTER,
    TG_RECORD_BEGIN,
    TG_RECORD_END,
    TG_RECORD_SPAN_BEGIN,
    TG_RECORD_SPAN_END,
    TG_RECORD_FLOW_START,
    TG_RECORD_FLOW_STEP,
    TG_RECORD_FLOW_END,
    TG_RECORD_FLOW_END_AT_NEXT, /* It ends at the thread's next slice, and not at the open one. */
};

static inline bool tg_is_begin(enum tg_record_type type)
{
    return type == TG_RECORD_BEGIN || type == TG_RECORD_SPAN_BEGIN;
}

static inline bool tg_is_end(enum tg_record_type type)
{
    return type == TG_RECORD_END || type == TG_RECORD_SPAN_END;
}

static inline bool tg_is_flow_end(enum tg_record_type type)
{
    return type == TG_RECORD_FLOW_END || type == TG_RECORD_FLOW_END_AT_NEXT;
}

static inline bool tg_is_flow(enum tg_record_type type)
{
    return type == TG_RECORD_FLOW_START || type == TG_RECORD_FLOW_STEP || tg_is_flow_end(type);
}

struct tg_file_record {
    int64_t start, duration;
    uint64_t id;   /* of a flow or a span */
    uint32_t size; /* of the whole block */
    uint32_t name, category, thread, arg_count;
    uint8_t type, flags;
    struct tg_arg args[];
};

/* A zeroed draft is empty. */
struct tg_draft {
    int64_t start, duration;
    uint64_t id;
    uint32_t name, category, thread;
    uint8_t type, flags;
    TG_ARRAY(struct tg_arg) args;
    uint64_t keys_seen; /* a bit for each key, modulo 64 */
    struct tg_bytes text;
};

void tg_draft_clear(struct tg_draft *draft);
void tg_draft_free(struct tg_draft *draft);
uint32_t tg_draft_string(struct tg_draft *draft, struct tg_interned *interned, const char *text,
                         size_t length);
const char *tg_draft_text(const struct tg_draft *draft, const struct tg_interned *interned, uint32_t string);

/* Appends the draft as a record, padded so that another can follow. */
void tg_draft_pack(const struct tg_draft *draft, struct tg_bytes *records);
void tg_draft_unpack(struct tg_draft *draft, const struct tg_file_record *record);

/* Adds an argument, which replaces any of the same name. */
void tg_draft_set(struct tg_draft *draft, struct tg_arg arg);

/* Adds a record's arguments, which replace any of the same name. */
void tg_draft_merge(struct tg_draft *draft, struct tg_interned *interned,
                    const struct tg_file_record *record);

static inline const char *tg_record_text(const struct tg_file_record *record,
                                         const struct tg_interned *interned, uint32_t string)
{
    return string & TG_OWN_TEXT ? (const char *)(record->args + record->arg_count) + (string & ~TG_OWN_TEXT)
                                : tg_interned_get(interned, string);
}

/* Adds one of the record's strings to a batch, and returns its id there. */
uint32_t tg_record_batch_string(const struct tg_file_record *record, const struct tg_interned *interned,
                                uint32_t string, struct tg_open_batch *open);

/* Returns the argument's value if it is an integer, in quotes or not. */
int64_t tg_record_integer(const struct tg_file_record *record, const struct tg_interned *interned,
                          enum tg_known_string key, int64_t otherwise);

/* Returns the text of a string or JSON argument, or "". */
const char *tg_record_string(const struct tg_file_record *record, const struct tg_interned *interned,
                             enum tg_known_string key);

#endif
