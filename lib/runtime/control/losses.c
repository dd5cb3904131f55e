#include "runtime/control/losses.h"

#include <inttypes.h>
#include <string.h>

#include "core/log.h"

void tg_report_losses(struct tg_control *control)
{
#define REASON(enumerator, text) text,
    static const char *const reasons[] = {TG_DROP_REASONS(REASON)};
    char list[TG_DROP_REASON_COUNT * (sizeof((struct tg_drop_note *)0)->reason + 32)] = "";
    int64_t total = 0;
    for (int reason = 0; reason < TG_DROP_REASON_COUNT; reason++) {
        int64_t count = control->shared.dropped[reason];
        if (count <= 0)
            continue;
        size_t length = strlen(list);
        snprintf(list + length, sizeof list - length, "%s%s (%" PRId64 ")", total ? "; " : "",
                 reasons[reason], count);
        total += count;
    }
    if (total > 0 && !atomic_exchange(&control->shared.losses_told, true))
        tg_log("%" PRId64 " %s dropped: %s", total, total == 1 ? "event was" : "events were", list);
}
