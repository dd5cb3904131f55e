#include "agent/agent.h"

#include "agent/ending.h"
#include "agent/guards.h"
#include "agent/lingering.h"
#include "agent/packing.h"
#include "agent/recovery/manifest.h"
#include "agent/sampling/sampler.h"
#include "agent/state.h"
#include "agent/watchdog/watchdog.h"
#include "core/clock.h"
#include "core/log.h"
#include "core/map.h"
#include "runtime/control/helper_entry.h"
#include "runtime/control/helpers.h"
#include "runtime/control/rendezvous.h"
#include "runtime/control/windows.h"

#define POLL_INTERVAL (20 * TG_MILLISECOND)
#define QUIET_RELAY_INTERVAL (250 * TG_MILLISECOND)

static void end_trace(struct tg_agent *agent, enum tg_trace_fate fate)
{
    tg_agent_pack(agent, true);
    tg_receiver_end_trace(&agent->receiver, fate);
    TG_LAST(agent->traces).end = agent->control->agent.outbox_size;
    TG_LAST(agent->traces).discarded = fate == TG_DISCARD_EMPTY_TRACE || fate == TG_DISCARD_TRACE;
}

/* Leaves the trace to the ranks that the program has started. */
static void withdraw(struct tg_agent *agent)
{
    struct tg_control *control = agent->control;
    tg_windows_stop(control);
    end_trace(agent, control->program.discards_trace ? TG_DISCARD_TRACE : TG_DISCARD_EMPTY_TRACE);
    tg_control_fail(control);
    tg_states_withdraw(&control->states);
}

/* Ends the present trace, and begins one with a profile's settings. */
static void hand_over(struct tg_agent *agent)
{
    struct tg_control *control = agent->control;
    struct tg_delivery_plan plan = tg_control_delivery(control);
    if (control->program.discards_trace)
        end_trace(agent, TG_DISCARD_TRACE);
    else
        end_trace(agent, plan.can_gather || plan.relays ? TG_KEEP_TRACE : TG_CLOSE_TRACE);
    tg_control_apply(control, &control->program.next_settings);
    control->windows.first_window = control->windows.closed_count;
    control->agent.trace_id = tg_hash_mix(control->agent.trace_id, 1);
    tg_agent_begin_trace(agent);
    tg_states_complete_handover(&control->states);
}

/* The rendezvous is needed from the rank's start until the gather's. */
static void follow_rendezvous(struct tg_agent *agent)
{
    const struct tg_control *control = agent->control;
    if (agent->rendezvous == TG_NOT_ENTERED && tg_control_delivery(control).can_gather) {
        tg_rendezvous_enter(control, TG_TRACED_RANK);
        agent->rendezvous = TG_ENTERED;
    }
    if (agent->rendezvous == TG_ENTERED && control->states.gather != TG_GATHER_NOT_STARTED) {
        tg_rendezvous_leave(control);
        agent->rendezvous = TG_LEFT;
    }
}

/* Whether the rank is monitored, and nobody is waiting for anything but its next summaries. */
static bool is_quiet(const struct tg_agent *agent)
{
    const struct tg_receiver *receiver = &agent->receiver;
    const struct tg_monitor *monitor = receiver->traces.count > 0 ? TG_LAST(receiver->traces).monitor : NULL;
    return agent->keeper.packer && !tg_is_flushing(agent->control) &&
           !(monitor && tg_monitor_is_busy(monitor));
}

/* Returns the time at which the relay has more to do. */
static int64_t relay(struct tg_agent *agent, bool ending)
{
    const struct tg_control *control = agent->control;
    if (ending || !tg_control_delivery(control).relays || control->states.tenure == TG_WITHDRAWN) {
        tg_sender_stop(&agent->sender);
        return INT64_MAX;
    }
    if (control->launch.rank == 0)
        return tg_now() + (is_quiet(agent) ? QUIET_RELAY_INTERVAL : 2 * POLL_INTERVAL);
    return tg_sender_serve(&agent->sender, &agent->packer, &agent->traces);
}

/* A gather starts to read where the relay had got to at that moment, so only it can tell what it has sent. */
static void discard_committed(struct tg_agent *agent)
{
    const struct tg_control *control = agent->control;
    uint64_t committed = control->states.gather == TG_GATHER_NOT_STARTED ? tg_outbox_committed(control)
                                                                         : control->gather.outbox_committed;
    if (committed > agent->discarded) {
        agent->discarded = committed;
        tg_discard_before(agent->packer.outbox, committed);
    }
}

/* Returns the latest time at which to serve again. */
static int64_t serve_once(struct tg_agent *agent, bool ending)
{
    struct tg_control *control = agent->control;
    uint32_t spools = agent->spools.found;
    tg_agent_attend(agent);
    if (agent->spools.found != spools)
        tg_sampler_notify();
    tg_windows_follow_trigger(control);
    follow_rendezvous(agent);
    if (control->states.tenure == TG_SUPERSEDED)
        withdraw(agent);
    if (control->states.handover == TG_HANDOVER_REQUESTED)
        hand_over(agent);
    tg_agent_follow_proxy(agent);
    bool final = ending || (control->gather.seal_requested && !control->agent.sealed);
    tg_agent_pack(agent, final);
    if (final) {
        tg_sampler_stop();
        control->agent.sealed = true;
    }
    if (ending || control->gather.close_requested)
        tg_receiver_close(&agent->receiver);
    else
        tg_receiver_store(&agent->receiver);
    int64_t due_at = relay(agent, ending);
    tg_agent_show_life(agent);
    discard_committed(agent);
    control->agent.heartbeat++;
    return due_at;
}

static struct tg_control *served_control;

static void explain_out_of_memory(void)
{
    if (!atomic_exchange(&served_control->shared.agent_lost, true))
        tg_log("the agent is out of memory; this rank's events wait in %s until the job ends",
               served_control->setup.folder.text);
}

/* The agent wakes seldom, since it may take a rank's core. Whatever is urgent rings the doorbell, except a
 * trigger's signal and the relay, which have to be polled. */
static int64_t sleep_time(const struct tg_agent *agent)
{
    const struct tg_control *control = agent->control;
    if (is_quiet(agent)) {
        int64_t now = tg_now(),
                longest = TG_MAX(TG_MIN(control->settings.timeout / 20, TG_SECOND), POLL_INTERVAL);
        return TG_MIN(tg_keeper_next_look(&agent->keeper, now) - now, longest);
    }
    if (agent->keeper.packer)
        return 2 * POLL_INTERVAL;
    if (control->capture.follows_trigger)
        return POLL_INTERVAL;
    int64_t shortest_setting = TG_MIN(control->settings.window_length, control->settings.timeout);
    return TG_MAX(TG_MIN(shortest_setting / 20, 5 * POLL_INTERVAL), POLL_INTERVAL);
}

void tg_agent_serve(struct tg_control *control)
{
    static struct tg_agent agent;
    served_control = control;
    tg_explain_out_of_memory = explain_out_of_memory;
    if (!tg_agent_open(&agent, control, tg_manifest_open(control->setup.folder.text))) {
        tg_control_fail(control);
        return;
    }
    tg_agent_mirror_control(&agent);
    tg_agent_guard_launcher(control);
    /* The job's first moments are sampled even if the trace's file system is slow. */
    tg_sampler_start(control);
    if (control->launch.rank == 0)
        tg_receiver_open(&agent.receiver, control, agent.packer.outbox);
    tg_agent_begin_trace(&agent);

    /* The start takes milliseconds. At low priority, on a busy core, it could outlast a short job. */
    tg_helper_give_way();
    tg_watchdog_start(control);
    struct tg_helper_watch proxy = {0};
    for (bool ending = false; !ending;) {
        uint32_t heard = control->shared.doorbell;
        if (tg_job_is_running(&control->states) && !tg_owner_is_alive(control)) {
            tg_windows_stop(control);
            tg_states_lose_owner(&control->states);
        }
        bool running = tg_job_is_running(&control->states);
        ending = !running && !tg_proxy_is_working(control, &proxy);
        int64_t until_due = serve_once(&agent, ending) - tg_now();
        if (!ending)
            tg_control_await_doorbell(
                control, heard,
                TG_MAX(TG_MIN(until_due, running ? sleep_time(&agent) : POLL_INTERVAL / 4), 0));
    }

    tg_watchdog_stop();
    if (tg_agent_end(&agent))
        tg_agent_linger(&agent);
}
