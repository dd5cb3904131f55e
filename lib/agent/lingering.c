#include "agent/lingering.h"

#include <unistd.h>

#include "agent/ending.h"
#include "agent/packing.h"
#include "core/clock.h"

static void save_news(struct tg_agent *agent, uint64_t *saved_size)
{
    tg_agent_pack(agent, true);
    if (agent->control->agent.outbox_size != *saved_size)
        tg_agent_end(agent);
    *saved_size = agent->control->agent.outbox_size;
}

void tg_agent_linger(struct tg_agent *agent)
{
    struct tg_control *control = agent->control;
    if (control->shared.failed)
        return;
    /* The launcher waits until standard error is closed. */
    dup2(STDOUT_FILENO, STDERR_FILENO);
    /* The owner has stopped its recording, and is about to exit. */
    tg_spools_forget(&agent->spools, control->setup.owner);

    uint64_t saved_size = control->agent.outbox_size;
    int64_t began = tg_now(), save_at = began + TG_SECOND;
    bool has_served = false;
    for (bool is_last = false; !is_last; control->agent.heartbeat++) {
        uint32_t heard = control->shared.doorbell;
        is_last = !tg_folder_is_in_use(&agent->folder) && agent->spools.readers.count == 0;
        bool is_asked = control->shared.repairs_wanted != control->agent.repairs_done;
        if (is_asked)
            tg_folder_repair(&agent->folder);
        has_served |= is_asked || agent->spools.readers.count > 0;
        int64_t now = tg_now();
        /* Each save copies all the late packets again, so the saves grow rarer. */
        if (has_served && (is_last || (!is_asked && now >= save_at))) {
            save_news(agent, &saved_size);
            save_at = now + TG_MAX((now - began) / 4, TG_SECOND);
        } else if (has_served) {
            tg_agent_pack(agent, false);
        }
        if (!is_last)
            tg_control_await_doorbell(control, heard, TG_MIN((now - began) / 4 + TG_MILLISECOND, TG_SECOND));
    }
    if (has_served)
        tg_remove_folder(control->setup.folder.text);
}
