/* The choice of capture: what opens and closes a rank's windows, and whether their events are kept.
 *
 * The choice is one pure function. The control block holds its result for the settings in force, and other
 * code asks that plan, never the settings.
 *
 *   capture      a window opens                          and closes
 *   whole run    at the start                            at the end. The agent cuts it by --window-seconds
 *   monitor      as for the whole run, but the agent keeps only summaries and a few windows (agent/monitor)
 *   schedule     with the schedule's first active step   with its last
 *   trigger      with the next step after a trigger      after --active steps
 *                or at once, if there are no steps       after --window-seconds
 *   api          in tracegather_start()                  in tracegather_stop()
 *
 * With --discrete, the schedule or the trigger only selects steps, and the API opens windows within those. */
#ifndef TG_RUNTIME_CONTROL_CAPTURE_PLAN_H
#define TG_RUNTIME_CONTROL_CAPTURE_PLAN_H

#include <stdbool.h>

#include "core/settings.h"

struct tg_capture_facts {
    enum tg_capture capture;
    bool is_discrete;
    bool has_step_range;
    bool is_listed;  /* --ranks includes this rank. */
    bool has_folder; /* The rank has a spool folder. */
};

struct tg_capture_plan {
    bool records;       /* The rank's events are kept. Its windows open and close even if they are not. */
    bool is_continuous; /* The whole run is recorded. */

    bool follows_schedule;
    bool follows_trigger;
    bool selects_steps;      /* Some steps are active, by the schedule or by a trigger. */
    bool steps_open_windows; /* An active step opens a window by itself. */
    bool times_triggers;     /* A trigger that comes before any step opens a window of a fixed duration. */

    bool api_opens_windows;  /* tracegather_start() and tracegather_stop() work, at least in active steps. */
    bool api_opens_any_time; /* They work in any step, and outside steps. */
};

struct tg_capture_plan tg_capture_decide(struct tg_capture_facts facts);

#endif
