#include "report/alert_list.h"

#include <math.h>

#include "core/clock.h"
#include "core/duration.h"
#include "import/json/scanner.h"
#include "store/alerts.h"

enum {
    MAX_KIND_WIDTH = 40,
    MAX_MESSAGE_WIDTH = 1000,
};

static void read_text(struct tg_scanner *scanner, int width, char **text)
{
    struct tg_bytes storage = {0};
    free(*text);
    *text = tg_format("%.*s", width, tg_scan_text(scanner, &storage));
    free(storage.items);
}

static int64_t read_time(struct tg_scanner *scanner, const struct tg_trace *trace)
{
    struct tg_bytes storage = {0};
    const struct tg_rank_note *root = trace->ranks[trace->root].note;
    double since_origin = strtod(tg_scan_text(scanner, &storage), NULL) * TG_SECOND -
                          (double)(trace->origin + (root ? root->to_wall : 0));
    free(storage.items);
    return trace->origin + llround(fmin(fmax(since_origin, 0), (double)(INT64_MAX / 4)));
}

static bool parse(struct tg_listed_alert *alert, const struct tg_trace *trace, const char *json)
{
    struct tg_scanner scanner;
    tg_scanner_open_text(&scanner, json);
    for (bool is_object = tg_scan_enter(&scanner, TG_TOKEN_OBJECT); is_object && tg_scan_key(&scanner);) {
        if (tg_scanned(&scanner, "kind"))
            read_text(&scanner, MAX_KIND_WIDTH, &alert->kind);
        else if (tg_scanned(&scanner, "message"))
            read_text(&scanner, MAX_MESSAGE_WIDTH, &alert->message);
        else if (tg_scanned(&scanner, "time"))
            alert->time = read_time(&scanner, trace);
        else if (!tg_scanned(&scanner, "step"))
            tg_scan_skip(&scanner, tg_scan_value(&scanner));
        else if (!tg_scan_integer(&scanner, &alert->step) || alert->step < 0)
            alert->step = TG_NONE;
    }
    bool is_valid = scanner.state == TG_SCAN_VALID && alert->kind && alert->message;
    tg_scanner_close(&scanner);
    return is_valid;
}

struct tg_alert_list tg_list_alerts(const struct tg_trace *trace)
{
    struct tg_stored_alerts lines = tg_read_alerts(trace);
    struct tg_alert_list alerts = {0};
    for (size_t i = 0; i < lines.count; i++) {
        struct tg_listed_alert alert = {.step = TG_NONE, .time = trace->origin};
        if (parse(&alert, trace, lines.items[i])) {
            TG_APPEND(alerts, alert);
        } else {
            free(alert.kind);
            free(alert.message);
        }
    }
    tg_stored_alerts_free(&lines);
    return alerts;
}

void tg_alert_list_free(struct tg_alert_list *alerts)
{
    for (size_t i = 0; i < alerts->count; i++) {
        free(alerts->items[i].kind);
        free(alerts->items[i].message);
    }
    free(alerts->items);
}

char *tg_say_alert(const struct tg_trace *trace, const struct tg_listed_alert *alert)
{
    if (alert->step != TG_NONE)
        return tg_format("%s at step %" PRId64 ": %s", alert->kind, alert->step, alert->message);
    return tg_format("%s after %s: %s", alert->kind, tg_duration(alert->time - trace->origin).text,
                     alert->message);
}
