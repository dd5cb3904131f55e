#include "store/alerts.h"

#include <string.h>

struct tg_stored_alerts tg_read_alerts(const struct tg_trace *trace)
{
    struct tg_rows rows = tg_trace_notes(trace, TG_ALERTS);
    const struct tg_alert_note *notes = rows.items;
    struct tg_stored_alerts alerts = {0};
    for (size_t first = 0, end = 0; first < rows.count; first = end) {
        while (end < rows.count && notes[end].number == notes[first].number)
            end++;
        char *json = tg_allocate(end - first, sizeof notes->json), *next = json;
        for (size_t i = first; i < end; i++)
            next = mempcpy(next, notes[i].json, strnlen(notes[i].json, sizeof notes->json - 1));
        TG_APPEND(alerts, json);
    }
    return alerts;
}

void tg_stored_alerts_free(struct tg_stored_alerts *alerts)
{
    for (size_t i = 0; i < alerts->count; i++)
        free(alerts->items[i]);
    free(alerts->items);
}
