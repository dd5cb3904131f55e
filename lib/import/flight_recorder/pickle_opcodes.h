/* Splits a pickle into its instructions. It knows only those of protocols 2 to 5 that make plain values, and
 * refuses all that would import, call or construct anything. */
#ifndef TG_IMPORT_FLIGHT_RECORDER_PICKLE_OPCODES_H
#define TG_IMPORT_FLIGHT_RECORDER_PICKLE_OPCODES_H

#include "import/flight_recorder/value.h"
#include "import/input.h"

enum tg_pickle_action {
    TG_PICKLE_UNKNOWN,
    TG_PICKLE_CODE,
    TG_PICKLE_NOTHING,
    TG_PICKLE_STOP,
    TG_PICKLE_MARK,
    TG_PICKLE_NONE,
    TG_PICKLE_INTEGER,
    TG_PICKLE_TEXT,
    TG_PICKLE_LIST,
    TG_PICKLE_DICT,
    TG_PICKLE_TUPLE,
    TG_PICKLE_APPEND,
    TG_PICKLE_SET_ITEMS,
    TG_PICKLE_PUT,
    TG_PICKLE_MEMOIZE,
    TG_PICKLE_GET,
};

#define TG_UP_TO_MARK (-1)

struct tg_pickle_instruction {
    enum tg_pickle_action action;
    int64_t number; /* This is an integer, an index of the memo, a count of operands or TG_UP_TO_MARK. */
};

/* The caller sets `input` and `values`, zeroes the rest, and frees `text`. */
struct tg_pickle_stream {
    struct tg_input *input;
    struct tg_values *values;
    uint64_t offset;
    struct tg_bytes text; /* These are the bytes of the last instruction that had any. */
    size_t next, end;
    char buffer[16384];
};

/* Returns false at STOP, and after a failure, which it leaves in `values`. */
bool tg_pickle_next(struct tg_pickle_stream *stream, struct tg_pickle_instruction *instruction);

#endif
