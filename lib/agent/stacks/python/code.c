#include "agent/stacks/python/code.h"

#include <string.h>

#include "agent/stacks/python/spots.h"
#include "core/text.h"

enum {
    MAX_KNOWN = 1 << 15,
    MAX_CHARACTERS = 4096,
    MAX_LINE_TABLE = 1 << 20,
    INSTRUCTION_SIZE = 2,
    YOUNG_USES = 8,
    USES_BETWEEN_CHECKS = 64,
};

static uint64_t word_at(const char *head, size_t offset)
{
    uint64_t word;
    memcpy(&word, head + offset, sizeof word);
    return word;
}

/* Reads a str as UTF-8. One of a subclass keeps its text elsewhere, and is read as empty. */
static bool read_string(const struct tg_python_layout *layout, struct tg_remote_memory *memory,
                        uint64_t string, struct tg_bytes *scratch, struct tg_bytes *text)
{
    char head[TG_PY_STRING_STATE + sizeof(uint64_t)];
    if (!tg_remote_read(memory, string, head, sizeof head))
        return false;
    uint64_t state = word_at(head, TG_PY_STRING_STATE), width = state >> 2 & 7;
    bool is_compact = state >> 5 & 1, is_ascii = state >> 6 & 1;
    if (width != 1 && width != 2 && width != 4)
        return false;
    size_t length = is_compact ? TG_MIN(word_at(head, TG_PY_SIZE), MAX_CHARACTERS) : 0;
    /* Any other text comes after the fields for its UTF-8 and, up to 3.11, its wide form. */
    size_t start = layout->at.ascii_text + (is_ascii ? 0 : layout->minor < 12 ? 24 : 16);
    TG_RESERVE(*scratch, length * width);
    if (!tg_remote_read(memory, string + start, scratch->items, length * width))
        return false;
    TG_RESERVE(*text, 4 * length + 1);
    char *next = text->items;
    for (size_t i = 0; i < length; i++) {
        uint32_t character = 0;
        memcpy(&character, scratch->items + i * width, width);
        next = tg_utf8_put(next, character);
    }
    *next = '\0';
    return true;
}

/* Python 3.10 has a pair of bytes for each run of instructions: its size, and the change of the line. */
static int64_t line_change_in_pairs(const uint8_t *next, const uint8_t *end, int64_t instruction)
{
    int64_t change = 0;
    for (int64_t left = instruction * INSTRUCTION_SIZE; left >= 0 && end - next >= 2; next += 2) {
        left -= next[0];
        change += (int8_t)next[1] == INT8_MIN ? 0 : (int8_t)next[1];
    }
    return change;
}

/* The number has six bits in each byte, the low ones first, and its sign in the lowest. */
static int64_t signed_varint(const uint8_t *next, const uint8_t *end)
{
    int64_t value = 0;
    for (int shift = 0; next < end && shift < 32; shift += 6) {
        value |= (int64_t)(*next & 63) << shift;
        if (!(*next++ & 64))
            break;
    }
    return value & 1 ? -(value >> 1) : value >> 1;
}

/* From 3.11 a run's entry begins with the only byte that has its top bit set: 1, four bits for its form, and
 * three for its length. CPython's InternalDocs/code_objects.md has the forms. */
static int64_t line_change_in_locations(const uint8_t *next, const uint8_t *end, int64_t instruction)
{
    enum {
        SAME_LINE = 10,
        TWO_LINES_ON = 12,
        NO_COLUMNS = 13,
        LONG_FORM = 14
    };
    int64_t change = 0;
    for (int64_t left = instruction; left >= 0 && next < end; next++) {
        if (!(*next & 128))
            continue;
        int form = *next >> 3 & 15;
        left -= (*next & 7) + 1;
        if (form == NO_COLUMNS || form == LONG_FORM)
            change += signed_varint(next + 1, end);
        else if (form >= SAME_LINE && form <= TWO_LINES_ON)
            change += form - SAME_LINE;
    }
    return change;
}

/* An instruction that has no line, such as a loop's jump, gets that of the one before it. */
static bool read_line(const struct tg_python_layout *layout, struct tg_remote_memory *memory,
                      const char *head, int64_t instruction, struct tg_bytes *scratch, uint32_t *line)
{
    uint64_t table = word_at(head, layout->at.code_lines), size = tg_remote_word(memory, table + TG_PY_SIZE);
    *line = 0;
    if (size > MAX_LINE_TABLE)
        return true;
    TG_RESERVE(*scratch, size);
    if (!tg_remote_read(memory, table + TG_PY_BYTES_DATA, scratch->items, size))
        return false;
    const uint8_t *start = (const uint8_t *)scratch->items;
    int64_t number = (int32_t)word_at(head, layout->at.code_first_line) +
                     (layout->minor == 10 ? line_change_in_pairs(start, start + size, instruction)
                                          : line_change_in_locations(start, start + size, instruction));
    *line = (uint32_t)TG_MAX(number, 0);
    return true;
}

static uint64_t read_spot(struct tg_python_codes *codes, const struct tg_python_layout *layout,
                          struct tg_remote_memory *memory, const char *head, int64_t instruction)
{
    uint64_t name = word_at(head, layout->at.code_name), file = word_at(head, layout->at.code_file);
    uint32_t line;
    if (!read_string(layout, memory, name, &codes->scratch, &codes->name) ||
        !read_string(layout, memory, file, &codes->scratch, &codes->file) ||
        !read_line(layout, memory, head, instruction, &codes->scratch, &line))
        return TG_NO_CODE;
    /* From 3.13, a frame of such code lies between a class's __init__ and its caller. */
    if (strcmp(codes->file.items, "__init__") == 0)
        return TG_SHIM_CODE;
    return tg_python_spot(codes->name.items, codes->file.items, line);
}

/* A freed code's address is used again, so a code is known by its fields too. From 3.12 those hold a serial
 * number. Before, even its texts may have the addresses of a predecessor's. That happens to code that lives
 * briefly, so its texts are read again at first, and later now and then. */
static bool is_trusted(const struct tg_python_layout *layout, uint32_t uses)
{
    return layout->minor >= 12 || (uses >= YOUNG_USES && uses % USES_BETWEEN_CHECKS != 0);
}

uint64_t tg_spot_of_instruction(struct tg_python_codes *codes, const struct tg_python_layout *layout,
                                struct tg_remote_memory *memory, uint64_t code, uint64_t instruction)
{
    const struct tg_python_offsets *at = &layout->at;
    char head[TG_PY_LARGEST_HEAD];
    size_t size = TG_MAX(TG_MAX(at->code_file, at->code_name), TG_MAX(at->code_lines, at->code_first_line)) +
                  sizeof(uint64_t);
    if (!tg_remote_read(memory, code, head, size) || word_at(head, TG_PY_TYPE) != layout->code_type)
        return TG_NO_CODE;
    /* A frame that has not begun is at -1. */
    int64_t index = layout->minor == 10
                        ? (int32_t)instruction
                        : (int64_t)(instruction - code - at->code_instructions) / INSTRUCTION_SIZE;
    if (index < -1 || (layout->minor > 10 && index > (int32_t)word_at(head, TG_PY_SIZE)))
        return TG_NO_CODE;

    if (codes->known.count >= MAX_KNOWN)
        tg_map_clear(&codes->known);
    uint64_t key = tg_hash_mix(tg_hash_bytes(code, head + TG_PY_SIZE, size - TG_PY_SIZE), (uint64_t)index);
    /* The value has the count of its uses above the spot's number. */
    uint64_t *known = tg_map_add(&codes->known, key);
    uint32_t uses = (uint32_t)(*known >> 32);
    uint64_t spot = (uint64_t)TG_PYTHON_MODULE << TG_OFFSET_BITS | (uint32_t)*known;
    if (uses == 0 || !is_trusted(layout, uses)) {
        uint64_t read = read_spot(codes, layout, memory, head, index);
        if (!tg_is_python_spot(read))
            return read;
        uses = read == spot ? uses : 0;
        spot = read;
    }
    *known = (uint64_t)(uses + 1) << 32 | (uint32_t)spot;
    return spot;
}

void tg_python_codes_free(struct tg_python_codes *codes)
{
    tg_map_free(&codes->known);
    free(codes->name.items);
    free(codes->file.items);
    free(codes->scratch.items);
}
