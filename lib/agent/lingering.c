#include "agent/lingering.h"

#include <unistd.h>

#include "agent/ending.h"
#include "agent/packing.h"
#include "core/clock.h"
#include "runtime/control/helper_entry.h"

#define LONGEST_EXEC (100 * TG_MILLISECOND)

struct lingering {
    struct tg_agent *agent;
    int64_t began, save_at;
    uint64_t saved_size;
    bool has_folder, has_work;
};

/* A process is not attached while it execs, so one look is not enough once some have been seen. */
static bool has_processes(const struct lingering *lingering)
{
    const struct tg_folder *folder = &lingering->agent->folder;
    if (tg_folder_is_in_use(folder))
        return true;
    if (lingering->has_folder)
        tg_sleep(LONGEST_EXEC);
    return tg_folder_is_in_use(folder);
}

/* Each save copies all the late packets again, so the saves grow rarer. */
static void save(struct lingering *lingering)
{
    struct tg_agent *agent = lingering->agent;
    tg_agent_pack(agent, true);
    if (agent->control->agent.outbox_size != lingering->saved_size)
        tg_agent_end(agent);
    lingering->saved_size = agent->control->agent.outbox_size;
    lingering->save_at = tg_now() + TG_MAX((tg_now() - lingering->began) / 4, TG_SECOND);
}

/* Returns false once nobody is left to serve. */
static bool serve_once(struct lingering *lingering)
{
    struct tg_agent *agent = lingering->agent;
    struct tg_control *control = agent->control;
    /* The owner is attached until it exits, which it usually does at once. */
    bool owner_is_gone = !tg_owner_is_alive(control), is_needed = has_processes(lingering);
    bool is_asked = control->shared.repairs_wanted != control->agent.repairs_done;
    tg_spools_find_new(&agent->spools);
    lingering->has_work |= is_asked || agent->spools.readers.count > 0;
    if (lingering->has_work)
        tg_agent_pack(agent, false);
    is_needed |= agent->spools.readers.count > 0;
    if (lingering->has_work && (!is_needed || tg_now() >= lingering->save_at))
        save(lingering);
    /* A new program finds the control block only through the folder. */
    lingering->has_folder |= is_asked || (is_needed && owner_is_gone);
    if (lingering->has_folder)
        tg_folder_repair(&agent->folder);
    control->agent.heartbeat++;
    return is_needed;
}

void tg_agent_linger(struct tg_agent *agent)
{
    struct tg_control *control = agent->control;
    if (control->shared.failed)
        return;
    /* The launcher waits until standard error is closed. */
    dup2(STDOUT_FILENO, STDERR_FILENO);
    /* The owner has stopped its recording. */
    tg_spools_forget(&agent->spools, control->setup.owner);

    struct lingering lingering = {agent, tg_now(), tg_now() + TG_SECOND, control->agent.outbox_size};
    for (uint32_t heard = control->shared.doorbell; serve_once(&lingering);
         heard = control->shared.doorbell) {
        int64_t pause = TG_MIN((tg_now() - lingering.began) / 4 + TG_MILLISECOND, TG_SECOND);
        tg_control_await_doorbell(control, heard, pause);
    }
    if (lingering.has_folder)
        tg_remove_folder(control->setup.folder.text);
}
