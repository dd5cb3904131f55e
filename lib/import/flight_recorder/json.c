#include "import/flight_recorder/json.h"

#include <errno.h>
#include <string.h>

#include "import/json/numbers.h"
#include "import/json/scanner.h"

static bool is_key_of_dump(const struct tg_scanner *scanner)
{
    return tg_scanned(scanner, "entries") || tg_scanned(scanner, "pg_config") ||
           tg_scanned(scanner, "pg_status") || tg_scanned(scanner, "version");
}

static struct tg_value scalar(struct tg_values *values, const struct tg_scanner *scanner, enum tg_token token)
{
    struct tg_value value = {TG_VALUE_INTEGER};
    if (token == TG_TOKEN_STRING)
        return tg_value_new_text(values, scanner->text, scanner->length);
    if (token == TG_TOKEN_LITERAL && !tg_scanned(scanner, "null"))
        value.integer = tg_scanned(scanner, "true");
    else if (token != TG_TOKEN_NUMBER || !tg_scale_decimal(scanner->text, scanner->length, 0, &value.integer))
        value.kind = TG_VALUE_NONE;
    return value;
}

/* NOLINTNEXTLINE(misc-no-recursion): the scanner's TG_MAX_NESTING bounds it. */
static struct tg_value read_value(struct tg_values *values, struct tg_scanner *scanner, bool is_document)
{
    enum tg_token token = tg_scan_value(scanner);
    if (token == TG_TOKEN_ARRAY) {
        struct tg_value list = tg_value_new_container(values, TG_VALUE_LIST);
        while (!values->failure && tg_scan_item(scanner))
            tg_value_append(values, list, read_value(values, scanner, false));
        return list;
    }
    if (token != TG_TOKEN_OBJECT)
        return scalar(values, scanner, token);
    struct tg_value dict = tg_value_new_container(values, TG_VALUE_DICT);
    while (!values->failure && tg_scan_key(scanner)) {
        if (is_document && !is_key_of_dump(scanner)) {
            tg_scan_skip(scanner, tg_scan_value(scanner));
            continue;
        }
        tg_value_append(values, dict, tg_value_new_text(values, scanner->text, scanner->length));
        tg_value_append(values, dict, read_value(values, scanner, false));
    }
    return scanner->state == TG_SCAN_VALID ? tg_value_offer(values, dict, tg_scanner_offset(scanner)) : dict;
}

struct tg_value tg_read_json_dump(struct tg_values *values, const char *path)
{
    struct tg_scanner scanner;
    if (!tg_scanner_open(&scanner, path)) {
        tg_values_fail(values, strerror(errno));
        return (struct tg_value){TG_VALUE_NONE};
    }
    struct tg_value document = read_value(values, &scanner, true);
    values->failed_at = tg_scanner_offset(&scanner);
    if (!values->failure)
        tg_scan_finish(&scanner);
    if (scanner.state != TG_SCAN_VALID) {
        tg_values_fail(values, scanner.state == TG_SCAN_TRUNCATED ? "it is cut short" : scanner.failure);
        values->failed_at = scanner.stopped_at;
    }
    tg_scanner_close(&scanner);
    return document;
}
