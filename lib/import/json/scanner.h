/* Reads JSON one token at a time, in memory that does not grow with the document.
 *
 * It is our own because Kineto writes JSON that libraries refuse. It repairs the faults of enum tg_repair,
 * and always reads valid JSON as written. After a failure every call says that nothing more follows, so
 * callers check `state` once, at the end. A scanner owns its input and its buffers until tg_scanner_close.
 *
 *   if (tg_scan_enter(scanner, TG_TOKEN_OBJECT))
 *       while (tg_scan_key(scanner))
 *           if (tg_scanned(scanner, "rank"))
 *               tg_scan_integer(scanner, &rank);
 *           else
 *               tg_scan_skip(scanner, tg_scan_value(scanner)); */
#ifndef TG_IMPORT_JSON_SCANNER_H
#define TG_IMPORT_JSON_SCANNER_H

#include <stdatomic.h>

#include "core/array.h"
#include "import/input.h"
#include "import/json/quoting.h"

enum {
    TG_MAX_NESTING = 512,
    TG_MAX_VALUE_SIZE = 16 << 20,
};

enum tg_token {
    TG_TOKEN_NONE, /* scanning has stopped */
    TG_TOKEN_OBJECT,
    TG_TOKEN_ARRAY,
    TG_TOKEN_STRING,
    TG_TOKEN_NUMBER,
    TG_TOKEN_NOT_FINITE, /* inf or nan, in any spelling */
    TG_TOKEN_LITERAL,    /* true, false or null */
    TG_TOKEN_WORD,       /* other text without quotes */
};

enum tg_scan_state {
    TG_SCAN_VALID,
    TG_SCAN_TRUNCATED,
    TG_SCAN_FAILED,
};

/* These are for reading beside a running job. A command leaves them zeroed. */
struct tg_scan_options {
    _Atomic uint64_t *heartbeat; /* Unless it is NULL, it rises while the file is read. */
    bool is_unattended; /* No user has chosen the file. So repairs are not reported, and its truncation is a
                           failure. */
};

struct tg_scanner {
    struct tg_scan_options options; /* The caller may set them after opening. */

    /* This is the last key or scalar, as valid UTF-8. It holds no zero byte and does not end in one. It is
     * valid until the next call. */
    const char *text;
    size_t length;

    enum tg_scan_state state;
    const char *failure;
    uint64_t stopped_at;
    struct {
        uint64_t count, first_at;
    } repairs[TG_REPAIR_COUNT];

    /* The rest is the scanner's own, but callers may read `depth`. */
    struct tg_input *input;
    struct tg_bytes buffer, decoded;
    const char *at, *end;
    uint64_t passed; /* bytes before the buffer */
    bool drained;    /* The input has no more. */
    bool is_first;   /* No member of the innermost object or array has been read. */
    bool wants_colon;
    int depth;
    char closers[TG_MAX_NESTING + 1]; /* by depth */
};

/* Returns false, with the cause in errno, if the file cannot be opened. */
bool tg_scanner_open(struct tg_scanner *scanner, const char *path);
void tg_scanner_open_text(struct tg_scanner *scanner, const char *text);
void tg_scanner_close(struct tg_scanner *scanner);

/* Returns how many bytes of the decoded text have been read. */
uint64_t tg_scanner_offset(const struct tg_scanner *scanner);

/* Reads a scalar, or the bracket that opens an object or an array. */
enum tg_token tg_scan_value(struct tg_scanner *scanner);

/* Reads an object's next key, whose value must be read next. At the closing bracket, reads it and returns
 * false. */
bool tg_scan_key(struct tg_scanner *scanner);

/* A spelling is the bytes of a key as it was once written, with its comma, colon and blanks. */
struct tg_key_spelling {
    uint64_t text[4], mask[4];
    uint8_t length; /* 0 for none */
    bool is_first;
};

/* Works like tg_scan_key, and also keeps the key's spelling if that is short and needed no repair. */
bool tg_scan_and_spell_key(struct tg_scanner *scanner, struct tg_key_spelling *spelling);

/* Reads the next key if it has this spelling, and does not set `text`. This is fast, and usually succeeds,
 * because programs write the same keys again and again. */
static inline bool tg_scan_spelled_key(struct tg_scanner *scanner, const struct tg_key_spelling *spelling)
{
    if (spelling->length == 0 || spelling->is_first != scanner->is_first ||
        scanner->end - scanner->at < (ptrdiff_t)sizeof spelling->text)
        return false;
    uint64_t differences = 0, word;
#pragma GCC unroll 4
    for (size_t i = 0; i < TG_COUNT(spelling->text); i++) {
        __builtin_memcpy(&word, scanner->at + i * sizeof word, sizeof word);
        differences |= (word ^ spelling->text[i]) & spelling->mask[i];
    }
    if (differences)
        return false;
    scanner->at += spelling->length;
    scanner->is_first = false;
    return true;
}

/* Returns whether another value follows in an array. If none does, reads the closing bracket. */
bool tg_scan_item(struct tg_scanner *scanner);

/* These read the rest of the value that began with this token. The copy is valid JSON, and becomes `text`. */
void tg_scan_skip(struct tg_scanner *scanner, enum tg_token token);
void tg_scan_copy(struct tg_scanner *scanner, enum tg_token token, struct tg_bytes *copy);

/* Reads a whole value. Returns false unless it is an integer, in quotes or not. */
bool tg_scan_integer(struct tg_scanner *scanner, int64_t *value);

/* Reads a whole value. Returns the text of a string, or the JSON of anything else, ended by a zero byte. */
const char *tg_scan_text(struct tg_scanner *scanner, struct tg_bytes *storage);

/* Reads the bracket that opens a value of the wanted kind. Skips any other value, and returns false. */
bool tg_scan_enter(struct tg_scanner *scanner, enum tg_token wanted);

/* Checks that nothing follows the document. */
void tg_scan_finish(struct tg_scanner *scanner);

/* Makes the scanner fail at its present position. */
void tg_scan_fail(struct tg_scanner *scanner, const char *failure);

/* Whether the last key or scalar is this text. */
bool tg_scanned(const struct tg_scanner *scanner, const char *text);

#endif
