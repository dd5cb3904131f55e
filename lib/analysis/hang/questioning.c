#include "analysis/hang/questioning.h"

#include <errno.h>
#include <string.h>

#include "analysis/hang/inference.h"
#include "core/clock.h"
#include "core/log.h"

/* A rank that has just entered a call may not be stuck. Returns how long it takes to know that of all ranks.
 */
static int64_t time_until_all_could_be_still(const struct tg_snapshot *snapshot)
{
    int64_t longest = tg_time_until_inferred(snapshot);
    for (int rank = 0; rank < snapshot->world_size; rank++)
        if (snapshot->answered[rank])
            longest = TG_MAX(longest, tg_hang_threshold(snapshot->states[rank]) -
                                          snapshot->states[rank]->head.silent_for);
    return longest;
}

static void ask(struct tg_snapshot *snapshot)
{
    const struct tg_watch_request question = {.wants_stacks = true};
    if (!tg_snapshot_ask(snapshot, TG_QUESTION, question)) {
        tg_log("cannot ask the job, for lack of access to %s: %s", snapshot->path.text, strerror(errno));
        return;
    }
    int64_t rest = time_until_all_could_be_still(snapshot);
    if (rest > 0) {
        tg_sleep(rest + 100 * TG_MILLISECOND);
        tg_snapshot_ask(snapshot, TG_QUESTION, question);
    }
}

void tg_question_job(struct tg_snapshot *snapshot)
{
    if (snapshot->may_run)
        ask(snapshot);
    tg_snapshot_read(snapshot);
}
