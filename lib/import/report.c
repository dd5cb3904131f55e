#include "import/report.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "core/log.h"
#include "core/text.h"

void tg_report(const char *path, const char *format, ...)
{
    char line[4096];
    int length = snprintf(line, sizeof line, "%.2000s: ", path);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line + length, sizeof line - (size_t)length, format, arguments);
    va_end(arguments);
    struct tg_bytes storage = {0};
    tg_log("%s", tg_text_for_terminal(line, &storage));
    free(storage.items);
}

bool tg_report_scan(const char *path, const struct tg_scanner *scanner)
{
    static const char *const faults[] = {
        [TG_REPAIR_STRING] = "a string with a raw quote, backslash or control character",
        [TG_REPAIR_ENCODING] = "a string that is not UTF-8",
        [TG_REPAIR_COMMA] = "an extra or missing comma",
        [TG_REPAIR_VALUE] = "a value that is missing, or a bare word such as inf",
    };
    const char *of_what = tg_input_is_decoded(scanner->input) ? " of the decoded text" : "";
    bool lacks_end = scanner->options.is_unattended && scanner->state == TG_SCAN_TRUNCATED;
    if (scanner->state == TG_SCAN_FAILED || lacks_end) {
        tg_report(path, "cannot be read at byte %" PRIu64 "%s: %s", scanner->stopped_at, of_what,
                  lacks_end ? "it ends too soon" : scanner->failure);
        return false;
    }
    if (scanner->options.is_unattended)
        return true;
    for (int repair = 0; repair < TG_REPAIR_COUNT; repair++) {
        char others[48] = "";
        if (scanner->repairs[repair].count > 1)
            snprintf(others, sizeof others, ", and %" PRIu64 " more", scanner->repairs[repair].count - 1);
        if (scanner->repairs[repair].count > 0)
            tg_report(path, "warning: repaired %s at byte %" PRIu64 "%s%s", faults[repair],
                      scanner->repairs[repair].first_at, of_what, others);
    }
    if (scanner->state == TG_SCAN_TRUNCATED)
        tg_report(path, "warning: cut short at byte %" PRIu64 "%s; all that is whole before it is kept",
                  scanner->stopped_at, of_what);
    return true;
}
