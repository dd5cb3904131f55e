#include "import/flight_recorder/pickle_opcodes.h"

#include "import/json/scanner.h"

enum argument {
    UNSIGNED,
    SIGNED,
    LENGTH, /* That many bytes follow. */
};

#define CODE(name) \
    { \
        TG_PICKLE_CODE, .refusal = "it has the opcode " name ", which runs code; only plain values are read" \
    }

static const struct opcode {
    enum tg_pickle_action action;
    uint8_t size; /* The argument has this many bytes. Without one, the instruction gets `number`. */
    enum argument argument;
    int number;
    const char *refusal;
} opcodes[256] = {
    [0x80] = {TG_PICKLE_NOTHING, 1}, /* PROTO */
    [0x95] = {TG_PICKLE_NOTHING, 8}, /* FRAME */
    ['.'] = {TG_PICKLE_STOP},
    ['('] = {TG_PICKLE_MARK},
    ['N'] = {TG_PICKLE_NONE},
    ['G'] = {TG_PICKLE_NONE, 8},               /* BINFLOAT */
    [0x88] = {TG_PICKLE_INTEGER, .number = 1}, /* NEWTRUE */
    [0x89] = {TG_PICKLE_INTEGER, .number = 0}, /* NEWFALSE */
    ['K'] = {TG_PICKLE_INTEGER, 1},
    ['M'] = {TG_PICKLE_INTEGER, 2},
    ['J'] = {TG_PICKLE_INTEGER, 4, SIGNED},
    [0x8a] = {TG_PICKLE_INTEGER, 1, LENGTH}, /* LONG1 */
    [0x8c] = {TG_PICKLE_TEXT, 1, LENGTH},    /* SHORT_BINUNICODE */
    ['X'] = {TG_PICKLE_TEXT, 4, LENGTH},
    [0x8d] = {TG_PICKLE_TEXT, 8, LENGTH},
    ['U'] = {TG_PICKLE_TEXT, 1, LENGTH}, /* SHORT_BINSTRING */
    ['T'] = {TG_PICKLE_TEXT, 4, LENGTH},
    ['C'] = {TG_PICKLE_TEXT, 1, LENGTH}, /* SHORT_BINBYTES */
    ['B'] = {TG_PICKLE_TEXT, 4, LENGTH},
    [']'] = {TG_PICKLE_LIST},
    [0x8f] = {TG_PICKLE_LIST}, /* EMPTY_SET */
    ['}'] = {TG_PICKLE_DICT},
    [')'] = {TG_PICKLE_TUPLE, .number = 0},
    [0x85] = {TG_PICKLE_TUPLE, .number = 1},
    [0x86] = {TG_PICKLE_TUPLE, .number = 2},
    [0x87] = {TG_PICKLE_TUPLE, .number = 3},
    ['t'] = {TG_PICKLE_TUPLE, .number = TG_UP_TO_MARK},
    ['a'] = {TG_PICKLE_APPEND, .number = 1},
    ['e'] = {TG_PICKLE_APPEND, .number = TG_UP_TO_MARK},
    [0x90] = {TG_PICKLE_APPEND, .number = TG_UP_TO_MARK}, /* ADDITEMS */
    ['s'] = {TG_PICKLE_SET_ITEMS, .number = 2},
    ['u'] = {TG_PICKLE_SET_ITEMS, .number = TG_UP_TO_MARK},
    ['q'] = {TG_PICKLE_PUT, 1},
    ['r'] = {TG_PICKLE_PUT, 4},
    [0x94] = {TG_PICKLE_MEMOIZE},
    ['h'] = {TG_PICKLE_GET, 1},
    ['j'] = {TG_PICKLE_GET, 4},
    ['c'] = CODE("GLOBAL"),
    [0x93] = CODE("STACK_GLOBAL"),
    ['R'] = CODE("REDUCE"),
    ['b'] = CODE("BUILD"),
    ['i'] = CODE("INST"),
    ['o'] = CODE("OBJ"),
    [0x81] = CODE("NEWOBJ"),
    [0x92] = CODE("NEWOBJ_EX"),
    [0x82] = CODE("EXT1"),
    [0x83] = CODE("EXT2"),
    [0x84] = CODE("EXT4"),
    ['P'] = CODE("PERSID"),
    ['Q'] = CODE("BINPERSID"),
};

static bool refill(struct tg_pickle_stream *stream)
{
    stream->next = 0;
    stream->end = tg_input_read(stream->input, stream->buffer, sizeof stream->buffer);
    const char *failure = tg_input_failure(stream->input);
    if (failure || stream->end == 0)
        return tg_values_fail(stream->values, failure ? failure : "it is cut short");
    return true;
}

static inline bool read_number(struct tg_pickle_stream *stream, int size, uint64_t *number)
{
    *number = 0;
    for (int i = 0; i < size; i++, stream->offset++) {
        if (stream->next == stream->end && !refill(stream))
            return false;
        *number |= (uint64_t)(uint8_t)stream->buffer[stream->next++] << (8 * i);
    }
    return true;
}

/* The text grows as its bytes arrive, so a false length allocates nothing. */
static bool read_text(struct tg_pickle_stream *stream, uint64_t length)
{
    if (length > TG_MAX_VALUE_SIZE)
        return tg_values_fail(stream->values, "a value is longer than the limit of 16 MiB");
    for (stream->text.count = 0; stream->text.count < length;) {
        if (stream->next == stream->end && !refill(stream))
            return false;
        size_t size = TG_MIN(length - stream->text.count, stream->end - stream->next);
        tg_bytes_append(&stream->text, stream->buffer + stream->next, size);
        stream->next += size;
        stream->offset += size;
    }
    return true;
}

/* An integer of more than 64 bits becomes -1, which no reader takes for a count. */
static int64_t long_integer(const struct tg_bytes *bytes)
{
    if (bytes->count > sizeof(int64_t))
        return -1;
    uint64_t bits = bytes->count > 0 && (TG_LAST(*bytes) & 0x80) ? UINT64_MAX : 0;
    for (size_t i = bytes->count; i-- > 0;)
        bits = bits << 8 | (uint8_t)bytes->items[i];
    return (int64_t)bits;
}

/* gzip's checksum comes after the last instruction, and only reading on has it checked. */
static void check_end(struct tg_pickle_stream *stream)
{
    size_t more = tg_input_read(stream->input, stream->buffer, sizeof stream->buffer);
    if (tg_input_failure(stream->input))
        tg_values_fail(stream->values, tg_input_failure(stream->input));
    else if (more > 0 || stream->next < stream->end)
        tg_values_fail(stream->values, "more follows the end of the pickle");
}

bool tg_pickle_next(struct tg_pickle_stream *stream, struct tg_pickle_instruction *instruction)
{
    uint64_t byte, argument;
    if (stream->values->failure || !read_number(stream, 1, &byte))
        return false;
    const struct opcode *opcode = &opcodes[byte];
    if (opcode->action == TG_PICKLE_UNKNOWN || opcode->action == TG_PICKLE_CODE) {
        stream->offset--;
        return tg_values_fail(stream->values,
                              opcode->refusal ? opcode->refusal : "a byte is no opcode of a plain value");
    }
    if (opcode->action == TG_PICKLE_STOP) {
        check_end(stream);
        return false;
    }
    if (!read_number(stream, opcode->size, &argument) ||
        (opcode->argument == LENGTH && !read_text(stream, argument)))
        return false;
    *instruction = (struct tg_pickle_instruction){opcode->action, (int64_t)argument};
    if (opcode->size == 0)
        instruction->number = opcode->number;
    else if (opcode->argument == SIGNED)
        instruction->number = (int32_t)argument;
    else if (opcode->argument == LENGTH && opcode->action == TG_PICKLE_INTEGER)
        instruction->number = long_integer(&stream->text);
    return true;
}
