#include "agent/stacks/python/layout.h"

#include <string.h>

#include "core/array.h"

enum {
    OLDEST_MINOR = 10,
    FIRST_MINOR_WITH_TABLE = 13,
    RELEASE_CANDIDATE = 0xc, /* A version's layout may change until it has reached this level. */
    TABLE_WORDS = 96,
};

/* From 3.13 on, a number here is not the offset, but the word of _Py_DebugOffsets that holds it. */
/* clang-format off */
static const struct tg_python_offsets versions[] = {
    /* runtime, interpreter, thread state, C frame, frame,     code,                    string */
    {32,  0, 8,   8, 176, 24, 48,  0, 8,   24, 32, 96, 0, 108,  104, 112, 120, 40, 0,    48}, /* 3.10 */
    {40,  0, 16,  8, 152, 0, 56,   8, 16,  48, 32, 56, 68, 69,  112, 120, 136, 72, 184,  48}, /* 3.11 */
    {40,  0, 72,  8, 136, 0, 56,   0, 8,   8, 0, 56, 0, 70,     112, 120, 136, 68, 192,  40}, /* 3.12 */
    {5,   8, 9,   21, 24, 23, 0,   0, 0,   29, 30, 31, 0, 33,   35, 36, 38, 39, 43,      70}, /* 3.13 */
    {5,   8, 9,   24, 27, 26, 0,   0, 0,   32, 33, 34, 0, 36,   40, 41, 43, 44, 48,      80}, /* 3.14 */
};
/* clang-format on */

static bool look_up_offsets(struct tg_python_layout *layout, uint64_t version,
                            struct tg_remote_memory *memory)
{
    uint64_t table[TABLE_WORDS];
    if (!tg_remote_read(memory, layout->runtime, table, sizeof table))
        return false;
    bool is_free_threaded = table[2];
    if (memcmp(table, "xdebugpy", sizeof *table) != 0 || table[1] != version || is_free_threaded)
        return false;
    uint16_t offsets[sizeof layout->at / sizeof(uint16_t)];
    memcpy(offsets, &layout->at, sizeof offsets);
    for (size_t i = 0; i < TG_COUNT(offsets); i++) {
        uint64_t offset = offsets[i] ? table[offsets[i]] : 0;
        if (offset > UINT16_MAX)
            return false;
        offsets[i] = (uint16_t)offset;
    }
    memcpy(&layout->at, offsets, sizeof offsets);
    return true;
}

static bool heads_fit(const struct tg_python_offsets *at)
{
    const uint16_t fields[] = {at->frame_previous, at->frame_code,     at->frame_instruction,
                               at->frame_owner,    at->code_file,      at->code_name,
                               at->code_lines,     at->code_first_line};
    for (size_t i = 0; i < TG_COUNT(fields); i++)
        if (fields[i] + sizeof(uint64_t) > TG_PY_LARGEST_HEAD)
            return false;
    return at->code_lines >= TG_PY_SIZE;
}

bool tg_python_find_offsets(struct tg_python_layout *layout, uint64_t version,
                            struct tg_remote_memory *memory)
{
    layout->minor = (int)(version >> 16 & 0xff);
    size_t row = (size_t)(layout->minor - OLDEST_MINOR);
    if (version >> 24 != 3 || row >= TG_COUNT(versions) || (version >> 4 & 0xf) < RELEASE_CANDIDATE)
        return false;
    layout->at = versions[row];
    return layout->minor < FIRST_MINOR_WITH_TABLE ||
           (look_up_offsets(layout, version, memory) && heads_fit(&layout->at));
}
