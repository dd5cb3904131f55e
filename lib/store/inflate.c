#include "store/inflate.h"

#include <string.h>
#ifdef TG_HAVE_ISAL
#include <isa-l/igzip_lib.h>
#define adler32_z isal_adler32
#else
#include <zlib.h>
#endif

#include "core/array.h"

enum {
    LONGEST_CODE = 15,
    END_OF_BLOCK = 256,
    MAX_SYMBOLS = 288,
    MAX_DISTANCES = 32,
    QUICK_BITS = 10,
};

enum alphabet {
    PLAIN, /* It has bytes, the end of a block and the lengths of matches. It also serves for code lengths. */
    DISTANCES,
};

/* An entry says what one Huffman code stands for. */
struct entry {
    uint8_t bits;  /* The code has this length. 0 stands for a long code or none. */
    uint8_t extra; /* This many bits follow and add to the value, unless it is one of the IS_ values. */
    uint16_t value;
};

enum {
    IS_BYTE = 16,
    IS_END = 32,
    IS_INVALID = 64,
};

struct code {
    struct entry quick[1 << QUICK_BITS]; /* The stream's next bits are the index. */
    struct entry sorted[MAX_SYMBOLS];    /* They are sorted by length, and then by symbol. */
    uint16_t counts[LONGEST_CODE + 1];   /* There are this many codes of each length. */
};

/* Reading past the end gives zeros, and leaves `position` beyond `size`. */
struct bits {
    const uint8_t *data;
    size_t size, position;
    uint64_t held;
    unsigned count;
};

/* Afterwards at least 56 bits are held, which is enough for a match. */
static inline void refill(struct bits *in)
{
    uint64_t word = 0;
    if (in->position + sizeof word <= in->size) {
        memcpy(&word, in->data + in->position, sizeof word);
    } else {
        for (size_t i = in->size; i > in->position; i--)
            word = word << 8 | in->data[i - 1];
    }
    in->held |= word << in->count;
    in->position += (63 - in->count) / 8;
    in->count |= 56;
}

static inline unsigned take(struct bits *in, unsigned count)
{
    unsigned value = (unsigned)in->held & ((1U << count) - 1);
    in->held >>= count;
    in->count -= count;
    return value;
}

/* Skips to a whole byte, and takes `count` bytes. Returns NULL if there are too few. */
static const uint8_t *take_bytes(struct bits *in, size_t count)
{
    size_t first = in->position - in->count / 8;
    *in = (struct bits){in->data, in->size, first + count};
    return first + count <= in->size ? in->data + first : NULL;
}

static struct entry meaning(enum alphabet alphabet, unsigned symbol, uint8_t bits)
{
    if (alphabet == DISTANCES) {
        uint8_t extra = symbol < 4 ? 0 : (uint8_t)(symbol / 2 - 1);
        return (struct entry){bits, symbol < 30 ? extra : IS_INVALID,
                              (uint16_t)(1 + (symbol < 4 ? symbol : (2 + symbol % 2) << extra))};
    }
    if (symbol <= END_OF_BLOCK)
        return (struct entry){bits, symbol == END_OF_BLOCK ? IS_END : IS_BYTE, (uint16_t)symbol};
    unsigned index = symbol - END_OF_BLOCK - 1;
    if (index >= 28)
        return (struct entry){bits, index == 28 ? 0 : IS_INVALID, 258};
    uint8_t extra = index < 8 ? 0 : (uint8_t)(index / 4 - 1);
    return (struct entry){bits, extra, (uint16_t)(3 + (index < 8 ? index : (4 + index % 4) << extra))};
}

/* Returns false if there are more codes than their lengths have room for. */
static bool build(struct code *code, enum alphabet alphabet, const uint8_t *lengths, unsigned count)
{
    memset(code->counts, 0, sizeof code->counts);
    for (unsigned symbol = 0; symbol < count; symbol++)
        if (lengths[symbol])
            code->counts[lengths[symbol]]++;
    unsigned starts[LONGEST_CODE + 1] = {0};
    for (int bits = 1, room = 1; bits <= LONGEST_CODE; bits++) {
        starts[bits] = starts[bits - 1] + code->counts[bits - 1];
        if ((room = 2 * room - code->counts[bits]) < 0)
            return false;
    }
    for (unsigned symbol = 0; symbol < count; symbol++)
        if (lengths[symbol])
            code->sorted[starts[lengths[symbol]]++] = meaning(alphabet, symbol, lengths[symbol]);

    /* The table doubles with each length. Codes come highest bit first, so they count up in reverse. */
    const struct entry *next = code->sorted;
    code->quick[0] = (struct entry){0};
    for (unsigned bits = 1, reversed = 0; bits <= QUICK_BITS; bits++) {
        unsigned half = 1U << (bits - 1);
        memcpy(code->quick + half, code->quick, half * sizeof *code->quick);
        for (unsigned i = 0; i < code->counts[bits]; i++) {
            code->quick[reversed] = *next++;
            unsigned carry = half;
            for (; reversed & carry; carry >>= 1)
                reversed ^= carry;
            reversed |= carry;
        }
    }
    return true;
}

static struct entry find_long_code(const struct code *code, uint64_t held)
{
    for (unsigned bits = 1, start = 0, rest = 0; bits <= LONGEST_CODE; bits++, held >>= 1) {
        rest = 2 * rest + (held & 1);
        if (rest < code->counts[bits])
            return code->sorted[start + rest];
        rest -= code->counts[bits];
        start += code->counts[bits];
    }
    return (struct entry){0, IS_INVALID};
}

static inline struct entry decode(struct bits *in, const struct code *code)
{
    struct entry entry = code->quick[in->held % (1 << QUICK_BITS)];
    if (__builtin_expect(entry.bits == 0, 0))
        entry = find_long_code(code, in->held);
    take(in, entry.bits);
    return entry;
}

static bool read_codes(struct bits *in, struct code *symbols, struct code *distances)
{
    static const uint8_t order[] = {16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15};
    uint8_t lengths[MAX_SYMBOLS + MAX_DISTANCES] = {0};
    unsigned symbol_count = take(in, 5) + 257, total = symbol_count + take(in, 5) + 1;
    for (unsigned i = 0, count = take(in, 4) + 4; i < count; i++) {
        refill(in);
        lengths[order[i]] = (uint8_t)take(in, 3);
    }
    if (!build(symbols, PLAIN, lengths, TG_COUNT(order)))
        return false;
    for (unsigned done = 0; done < total;) {
        refill(in);
        struct entry entry = decode(in, symbols);
        if (entry.extra != IS_BYTE || (entry.value == 16 && done == 0))
            return false;
        if (entry.value < 16) {
            lengths[done++] = (uint8_t)entry.value;
            continue;
        }
        unsigned repeats = entry.value == 18 ? 11 + take(in, 7) : 3 + take(in, entry.value == 16 ? 2 : 3);
        if (repeats > total - done)
            return false;
        memset(lengths + done, entry.value == 16 ? lengths[done - 1] : 0, repeats);
        done += repeats;
    }
    return build(symbols, PLAIN, lengths, symbol_count) &&
           build(distances, DISTANCES, lengths + symbol_count, total - symbol_count);
}

static bool use_fixed_codes(struct code *symbols, struct code *distances)
{
    uint8_t lengths[MAX_SYMBOLS + MAX_DISTANCES];
    for (unsigned i = 0; i < TG_COUNT(lengths); i++)
        lengths[i] = i >= MAX_SYMBOLS ? 5 : i < 144 || i >= 280 ? 8 : i < 256 ? 9 : 7;
    return build(symbols, PLAIN, lengths, MAX_SYMBOLS) &&
           build(distances, DISTANCES, lengths + MAX_SYMBOLS, MAX_DISTANCES);
}

/* A short pattern is repeated from a register. The libraries load what they have just stored, which is slow.
 */
static inline void copy_match(uint8_t *out, size_t length, size_t distance)
{
    const uint8_t *from = out - distance, *end = out + length;
    if (distance >= 16) {
        for (; out < end; out += 16, from += 16)
            memcpy(out, from, 16);
        return;
    }
    uint64_t words[2];
    memcpy(words, from, sizeof *words);
    if (distance > 8) {
        memcpy(words + 1, from + distance - sizeof *words, sizeof *words);
        for (; out < end; out += distance) {
            memcpy(out, words, sizeof *words);
            memcpy(out + distance - sizeof *words, words + 1, sizeof *words);
        }
        return;
    }
    uint64_t word = words[0] & UINT64_MAX >> (64 - 8 * distance);
    for (size_t filled = distance; filled < sizeof word; filled *= 2)
        word |= word << 8 * filled;
    if (distance & (distance - 1)) {
        for (size_t step = distance == 3 ? 6 : distance; out < end; out += step)
            memcpy(out, &word, sizeof word);
        return;
    }
    uint64_t __attribute__((vector_size(16))) wide = {word, word};
    for (; out < end; out += 2 * sizeof wide) {
        memcpy(out, &wide, sizeof wide);
        memcpy(out + sizeof wide, &wide, sizeof wide);
    }
}

/* The next two return the end of what they wrote, or NULL. */

static uint8_t *inflate_block(struct bits *stream, const struct code *symbols, const struct code *distances,
                              const uint8_t *first, uint8_t *out, const uint8_t *end)
{
    struct bits in = *stream;
    while (out <= end) {
        refill(&in);
        struct entry entry = decode(&in, symbols);
        if (entry.extra == IS_BYTE) {
            *out++ = (uint8_t)entry.value;
            if ((entry = decode(&in, symbols)).extra == IS_BYTE) {
                *out++ = (uint8_t)entry.value;
                continue;
            }
            refill(&in);
        }
        if (entry.extra > IS_BYTE) {
            *stream = in;
            return entry.extra == IS_END && out <= end ? out : NULL;
        }
        ptrdiff_t length = entry.value + take(&in, entry.extra);
        if ((entry = decode(&in, distances)).extra == IS_INVALID)
            return NULL;
        ptrdiff_t distance = entry.value + take(&in, entry.extra);
        if (distance < 1 || distance > out - first || length > end - out)
            return NULL;
        copy_match(out, (size_t)length, (size_t)distance);
        out += length;
    }
    return NULL;
}

static uint8_t *copy_block(struct bits *in, uint8_t *out, const uint8_t *end)
{
    const uint8_t *head = take_bytes(in, 4);
    if (!head || (head[0] ^ head[2]) != 0xff || (head[1] ^ head[3]) != 0xff)
        return NULL;
    size_t size = (size_t)head[1] << 8 | head[0];
    const uint8_t *data = take_bytes(in, size);
    return data && size <= (size_t)(end - out) ? mempcpy(out, data, size) : NULL;
}

bool tg_inflate(const void *stream, size_t stream_size, uint8_t *out, size_t size)
{
    struct bits in = {stream, stream_size};
    const uint8_t *head = take_bytes(&in, 2);
    if (!head || (head[0] & 0x8f) != 8 || head[1] & 0x20 || (head[0] << 8 | head[1]) % 31 != 0)
        return false;
    struct code symbols, distances;
    uint8_t *next = out;
    for (bool is_last = false; next && !is_last;) {
        refill(&in);
        is_last = take(&in, 1);
        unsigned kind = take(&in, 2);
        if (kind == 0)
            next = copy_block(&in, next, out + size);
        else if (kind == 1 ? use_fixed_codes(&symbols, &distances)
                           : kind == 2 && read_codes(&in, &symbols, &distances))
            next = inflate_block(&in, &symbols, &distances, out, next, out + size);
        else
            return false;
    }
    const uint8_t *sum = next == out + size ? take_bytes(&in, 4) : NULL;
    return sum && ((uint32_t)sum[0] << 24 | sum[1] << 16 | sum[2] << 8 | sum[3]) == adler32_z(1, out, size);
}
