#include "import/json/scanner.h"

#include <string.h>
#include <strings.h>

#include "import/json/numbers.h"

enum {
    FIRST_BUFFER = 128 << 10,
    PADDING = 16, /* This many zero bytes follow the text, and end every loop over it. */
};

static const char too_long[] = "a value is longer than the limit of 16 MiB";

static uint64_t offset_of(const struct tg_scanner *scanner, const char *at)
{
    return scanner->passed + (uint64_t)(at - scanner->buffer.items);
}

uint64_t tg_scanner_offset(const struct tg_scanner *scanner)
{
    return offset_of(scanner, scanner->at);
}

static void stop(struct tg_scanner *scanner, enum tg_scan_state state, const char *failure, const char *at)
{
    if (scanner->state == TG_SCAN_VALID) {
        const char *unread = scanner->input ? tg_input_failure(scanner->input) : NULL;
        scanner->state = unread ? TG_SCAN_FAILED : state;
        scanner->failure = unread ? unread : failure;
        scanner->stopped_at = offset_of(scanner, at);
    }
    scanner->at = scanner->text = scanner->end;
    scanner->length = 0;
    scanner->drained = true;
}

void tg_scan_fail(struct tg_scanner *scanner, const char *failure)
{
    stop(scanner, TG_SCAN_FAILED, failure, scanner->at);
}

static void note_repair(struct tg_scanner *scanner, enum tg_repair repair)
{
    if (scanner->repairs[repair].count++ == 0)
        scanner->repairs[repair].first_at = offset_of(scanner, scanner->at);
}

/* Keeps the text from `at` on, and reads at least as much again. Returns false if the input had ended
 * already. */
static bool read_more(struct tg_scanner *scanner)
{
    struct tg_bytes *buffer = &scanner->buffer;
    size_t size = (size_t)(scanner->end - scanner->at);
    if (size > TG_MAX_VALUE_SIZE + 2 * TG_LOOKAHEAD)
        tg_scan_fail(scanner, too_long);
    if (scanner->drained)
        return false;
    if (scanner->options.heartbeat)
        ++*scanner->options.heartbeat;
    scanner->passed = offset_of(scanner, scanner->at);
    memmove(buffer->items, scanner->at, size);
    TG_RESERVE(*buffer, 2 * size + TG_LOOKAHEAD);
    size_t room = TG_MIN(buffer->capacity - PADDING, TG_MAX_VALUE_SIZE + 4 * TG_LOOKAHEAD);
    while (!scanner->drained && size + TG_MIN_INPUT_ROOM <= room) {
        size_t got = tg_input_read(scanner->input, buffer->items + size, room - size);
        scanner->drained = got == 0;
        size += got;
    }
    memset(buffer->items + size, 0, PADDING);
    scanner->at = buffer->items;
    scanner->end = buffer->items + size;
    return true;
}

bool tg_scanner_open(struct tg_scanner *scanner, const char *path)
{
    *scanner = (struct tg_scanner){.input = tg_input_open(path)};
    if (!scanner->input)
        return false;
    scanner->at = scanner->end = TG_RESERVE(scanner->buffer, FIRST_BUFFER);
    read_more(scanner);
    while (strncmp(scanner->at, "\xef\xbb\xbf", 3) == 0)
        scanner->at += 3;
    return true;
}

void tg_scanner_open_text(struct tg_scanner *scanner, const char *text)
{
    *scanner = (struct tg_scanner){.drained = true};
    tg_bytes_append(&scanner->buffer, text, strlen(text));
    tg_bytes_append(&scanner->buffer, (char[PADDING]){0}, PADDING);
    scanner->at = scanner->buffer.items;
    scanner->end = scanner->at + strlen(text);
}

void tg_scanner_close(struct tg_scanner *scanner)
{
    if (scanner->input)
        tg_input_close(scanner->input);
    free(scanner->buffer.items);
    free(scanner->decoded.items);
}

/* Returns the next byte that is not blank, or 0 at the end. */
static inline char peek(struct tg_scanner *scanner)
{
    while ((scanner->at = tg_skip_blanks(scanner->at)) == scanner->end && read_more(scanner))
        continue;
    return *scanner->at;
}

/* Stops the scanner: as truncated if the text ends here, and otherwise with this failure. Trailing zero bytes
 * count as the end, because a node's crash can leave them in a file. */
static bool ends_here(struct tg_scanner *scanner, const char *failure)
{
    uint64_t offset = offset_of(scanner, scanner->at);
    bool was_valid = scanner->state == TG_SCAN_VALID;
    while (!peek(scanner) && scanner->at < scanner->end)
        scanner->at++;
    bool ends = scanner->at == scanner->end;
    stop(scanner, ends ? TG_SCAN_TRUNCATED : TG_SCAN_FAILED, failure, scanner->at);
    scanner->stopped_at = was_valid ? offset : scanner->stopped_at;
    return ends;
}

static bool needs_more(const struct tg_scanner *scanner, const char *at)
{
    return scanner->end - at < TG_LOOKAHEAD && !scanner->drained;
}

static inline struct tg_string_context context_of(const struct tg_scanner *scanner)
{
    return (struct tg_string_context){scanner->end, scanner->closers, scanner->depth};
}

static bool read_any_string(struct tg_scanner *scanner, bool is_key)
{
    const char *quote, *loose;
    do {
        struct tg_string_context context = context_of(scanner);
        quote = tg_string_strict_end(scanner->at + 1, scanner->end);
        bool valid = is_key || quote == scanner->end || tg_string_may_end(&context, quote);
        loose = valid ? NULL : tg_string_loose_end(&context, scanner->at + 1);
        quote = loose ? loose : quote;
    } while (needs_more(scanner, quote) && read_more(scanner));
    if (quote - scanner->at > TG_MAX_VALUE_SIZE + 1)
        tg_scan_fail(scanner, too_long);
    if (quote == scanner->end)
        stop(scanner, TG_SCAN_TRUNCATED, NULL, quote);
    if (scanner->state != TG_SCAN_VALID)
        return false;
    unsigned repairs = tg_string_decode(scanner->at + 1, quote, !loose, &scanner->decoded);
    for (int repair = 0; repair < TG_REPAIR_COUNT; repair++)
        if (repairs & 1U << repair)
            note_repair(scanner, repair);
    scanner->text = scanner->decoded.items;
    scanner->length = scanner->decoded.count;
    scanner->at = quote + 1;
    return true;
}

static inline bool read_string(struct tg_scanner *scanner, bool is_key)
{
    const char *first = scanner->at + 1, *quote = tg_string_plain_end(first);
    struct tg_string_context context = context_of(scanner);
    if (*quote != '"' || needs_more(scanner, quote) || quote - first > TG_MAX_VALUE_SIZE ||
        (!is_key && !tg_string_may_end(&context, quote)))
        return read_any_string(scanner, is_key);
    scanner->text = first;
    scanner->length = (size_t)(quote - first);
    scanner->at = quote + 1;
    return true;
}

static inline const char *skip_digits(const char *at)
{
    while (*at >= '0' && *at <= '9')
        at++;
    return at;
}

/* Returns the end of the JSON number that starts here, or the start if none does. */
static inline const char *number_end(const char *first)
{
    const char *digits = *first == '-' ? first + 1 : first;
    const char *at = *digits == '0' ? digits + 1 : skip_digits(digits);
    if (at == digits)
        return first;
    if (*at == '.' && at[1] >= '0' && at[1] <= '9')
        at = skip_digits(at + 1);
    if (*at != 'e' && *at != 'E')
        return at;
    digits = at[1] == '-' || at[1] == '+' ? at + 2 : at + 1;
    return skip_digits(digits) > digits ? skip_digits(digits) : at;
}

static inline bool is_in_word(char c)
{
    return ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || (c >= '0' && c <= '9') || c == '_' || c == '.' ||
           c == '-' || c == '+';
}

static enum tg_token classify_word(struct tg_scanner *scanner)
{
    static const char *const not_finite[] = {"inf", "infinity", "nan"};
    if (tg_scanned(scanner, "true") || tg_scanned(scanner, "false") || tg_scanned(scanner, "null"))
        return TG_TOKEN_LITERAL;
    note_repair(scanner, TG_REPAIR_VALUE);
    size_t sign = *scanner->text == '-' || *scanner->text == '+' ? 1 : 0;
    for (size_t i = 0; i < TG_COUNT(not_finite); i++)
        if (scanner->length - sign == strlen(not_finite[i]) &&
            strncasecmp(scanner->text + sign, not_finite[i], scanner->length - sign) == 0)
            return TG_TOKEN_NOT_FINITE;
    return TG_TOKEN_WORD;
}

static enum tg_token read_word(struct tg_scanner *scanner)
{
    const char *number, *end;
    do {
        for (end = number = number_end(scanner->at); is_in_word(*end);)
            end++;
    } while (end == scanner->end && read_more(scanner));
    if (end == scanner->end || !*end) {
        scanner->at = scanner->state == TG_SCAN_VALID ? end : scanner->end;
        ends_here(scanner, "a zero byte is in the text");
        return TG_TOKEN_NONE;
    }
    scanner->text = scanner->at;
    scanner->length = (size_t)(end - scanner->at);
    if (scanner->length > 0) {
        enum tg_token token = end == number ? TG_TOKEN_NUMBER : classify_word(scanner);
        scanner->at = end;
        return token;
    }
    if (scanner->closers[scanner->depth] != '}' || (*end != ',' && *end != '}')) {
        tg_scan_fail(scanner, "a value was expected");
        return TG_TOKEN_NONE;
    }
    note_repair(scanner, TG_REPAIR_VALUE);
    scanner->text = "null";
    scanner->length = strlen(scanner->text);
    return TG_TOKEN_LITERAL;
}

enum tg_token tg_scan_value(struct tg_scanner *scanner)
{
    if (scanner->wants_colon) {
        scanner->wants_colon = false;
        if (peek(scanner) == ':')
            scanner->at++;
        else
            ends_here(scanner, "a colon was expected");
    }
    char next = peek(scanner);
    if (next == '"')
        return read_string(scanner, false) ? TG_TOKEN_STRING : TG_TOKEN_NONE;
    if (next != '{' && next != '[')
        return read_word(scanner);
    if (scanner->depth == TG_MAX_NESTING) {
        tg_scan_fail(scanner, "values are nested deeper than the limit of 512 levels");
        return TG_TOKEN_NONE;
    }
    scanner->closers[++scanner->depth] = next == '{' ? '}' : ']';
    scanner->at++;
    scanner->is_first = true;
    return next == '{' ? TG_TOKEN_OBJECT : TG_TOKEN_ARRAY;
}

/* Reads what separates two members, and returns whether another follows. */
static inline bool advance(struct tg_scanner *scanner, char closer)
{
    size_t commas = 0, wanted = scanner->is_first ? 0 : 1;
    char next;
    for (; (next = peek(scanner)) == ','; scanner->at++)
        commas++;
    scanner->is_first = false;
    if (next == closer) {
        if (commas > 0)
            note_repair(scanner, TG_REPAIR_COMMA);
        scanner->at++;
        scanner->depth--;
        return false;
    }
    if (!next || (commas < wanted && (closer != ']' || next != '{'))) {
        ends_here(scanner, !next           ? "a zero byte is in the text"
                           : closer == ']' ? "a comma or ] was expected"
                                           : "a comma or } was expected");
        return false;
    }
    if (commas != wanted)
        note_repair(scanner, TG_REPAIR_COMMA);
    return true;
}

bool tg_scan_key(struct tg_scanner *scanner)
{
    if (!advance(scanner, '}'))
        return false;
    if (*scanner->at != '"') {
        tg_scan_fail(scanner, "a key in double quotes was expected");
        return false;
    }
    if (!read_string(scanner, true))
        return false;
    scanner->wants_colon = *scanner->at != ':';
    if (!scanner->wants_colon)
        scanner->at++;
    return true;
}

bool tg_scan_and_spell_key(struct tg_scanner *scanner, struct tg_key_spelling *spelling)
{
    uint64_t first = offset_of(scanner, scanner->at), commas = scanner->repairs[TG_REPAIR_COMMA].count;
    bool is_first = scanner->is_first;
    if (!tg_scan_key(scanner))
        return false;
    spelling->length = 0;
    if (scanner->passed > first || scanner->text == scanner->decoded.items || scanner->wants_colon ||
        scanner->repairs[TG_REPAIR_COMMA].count != commas)
        return true;
    size_t length = (size_t)(offset_of(scanner, scanner->at) - first) + (*scanner->at == ' ' ? 1 : 0);
    if (length <= sizeof spelling->text) {
        *spelling = (struct tg_key_spelling){.length = (uint8_t)length, .is_first = is_first};
        memcpy(spelling->text, scanner->buffer.items + (first - scanner->passed), length);
        memset(spelling->mask, 0xff, length);
    }
    return true;
}

bool tg_scan_item(struct tg_scanner *scanner)
{
    return advance(scanner, ']');
}

static void copy_token(const struct tg_scanner *scanner, enum tg_token token, struct tg_bytes *copy)
{
    if (token == TG_TOKEN_OBJECT || token == TG_TOKEN_ARRAY)
        TG_APPEND(*copy, token == TG_TOKEN_OBJECT ? '{' : '[');
    else if (token == TG_TOKEN_NUMBER || token == TG_TOKEN_LITERAL)
        tg_bytes_append(copy, scanner->text, scanner->length);
    else
        tg_string_encode(scanner->text, scanner->length, copy);
}

static void walk(struct tg_scanner *scanner, enum tg_token token, struct tg_bytes *copy)
{
    bool has_opened = token == TG_TOKEN_OBJECT || token == TG_TOKEN_ARRAY;
    int outside = has_opened ? scanner->depth - 1 : scanner->depth;
    if (copy)
        copy_token(scanner, token, copy);
    while (scanner->depth > outside && scanner->state == TG_SCAN_VALID) {
        char closer = scanner->closers[scanner->depth];
        bool is_first = scanner->is_first,
             more = closer == '}' ? tg_scan_key(scanner) : tg_scan_item(scanner);
        if (copy && (!more || !is_first))
            TG_APPEND(*copy, (char)(more ? ',' : closer));
        if (copy && more && closer == '}') {
            copy_token(scanner, TG_TOKEN_STRING, copy);
            TG_APPEND(*copy, ':');
        }
        token = more ? tg_scan_value(scanner) : TG_TOKEN_NONE;
        if (copy && more)
            copy_token(scanner, token, copy);
        if (copy && copy->count > TG_MAX_VALUE_SIZE)
            tg_scan_fail(scanner, too_long);
    }
}

void tg_scan_skip(struct tg_scanner *scanner, enum tg_token token)
{
    walk(scanner, token, NULL);
}

void tg_scan_copy(struct tg_scanner *scanner, enum tg_token token, struct tg_bytes *copy)
{
    copy->count = 0;
    walk(scanner, token, copy);
    scanner->text = copy->items;
    scanner->length = copy->count;
}

bool tg_scan_integer(struct tg_scanner *scanner, int64_t *value)
{
    enum tg_token token = tg_scan_value(scanner);
    tg_scan_skip(scanner, token);
    return (token == TG_TOKEN_NUMBER || token == TG_TOKEN_STRING) &&
           tg_scale_decimal(scanner->text, scanner->length, 0, value);
}

const char *tg_scan_text(struct tg_scanner *scanner, struct tg_bytes *storage)
{
    enum tg_token token = tg_scan_value(scanner);
    storage->count = 0;
    if (token == TG_TOKEN_STRING)
        tg_bytes_append(storage, scanner->text, scanner->length);
    else
        tg_scan_copy(scanner, token, storage);
    TG_APPEND(*storage, '\0');
    return storage->items;
}

bool tg_scan_enter(struct tg_scanner *scanner, enum tg_token wanted)
{
    enum tg_token token = tg_scan_value(scanner);
    if (token != wanted)
        tg_scan_skip(scanner, token);
    return token == wanted;
}

void tg_scan_finish(struct tg_scanner *scanner)
{
    peek(scanner);
    if (scanner->state == TG_SCAN_VALID && ends_here(scanner, "more text follows the end of the document") &&
        scanner->state == TG_SCAN_TRUNCATED && !(scanner->input && tg_input_is_truncated(scanner->input)))
        scanner->state = TG_SCAN_VALID;
}

bool tg_scanned(const struct tg_scanner *scanner, const char *text)
{
    return scanner->length == strlen(text) && memcmp(scanner->text, text, scanner->length) == 0;
}
