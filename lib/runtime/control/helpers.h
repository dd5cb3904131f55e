/* The helpers are the two processes that work for a rank: its agent and, on some ranks, its proxy. This file
 * is the job's side of them. It starts them, watches them, and awaits them at the rank's end.
 *
 * A helper holds the lock of a file in the spool folder for as long as it lives. The agent also raises a
 * heartbeat in the control block, by which a slow agent differs from a stuck one. */
#ifndef TG_RUNTIME_CONTROL_HELPERS_H
#define TG_RUNTIME_CONTROL_HELPERS_H

#include "runtime/control/control.h"

/* A helper inherits its locked file under this descriptor. */
#define TG_LOCK_DESCRIPTOR 3

/* A helper's first argument names the control block. A second one may give it a special mode. */
#define TG_MODE_RECOVER "recover" /* The agent finishes the work of one that has died. */
#define TG_MODE_SIGN_OFF \
    "sign-off" /* The proxy tells the launcher, for a dead one, that the rank has left MPI. */

/* This is the process name of the two idle children of `run`, which the agent tells from the program by it.
 */
#define TG_WITNESS_NAME "signal-witness"

/* What one waiter has seen of a helper. It must be zeroed before its first use. */
struct tg_helper_watch {
    struct tg_stall stall;
    bool gone;
};

/* Returns false once the agent has ended, or has made no progress for --timeout. It is cheap to call
 * often. */
bool tg_agent_is_working(struct tg_control *control, struct tg_helper_watch *watch);

/* Does the same for the proxy, once the program has ended. It kills one that is frozen, for which the other
 * ranks' proxies would wait. */
bool tg_proxy_is_working(const struct tg_control *control, struct tg_helper_watch *watch);

/* Tells the user, once, that the agent has stopped working. The spool still takes events. */
void tg_agent_report_loss(struct tg_control *control);

/* Whether what the agent packs now will reach the trace while the job runs. `can_drive_gather` says that the
 * calling process advances the gather in the program's MPI. */
bool tg_gather_will_commit(const struct tg_control *control, bool can_drive_gather);

/* Starts the helpers that the delivery plan calls for, unless they have been started before. */
void tg_helpers_start(struct tg_control *control);

/* Makes `run` wait at its end for the agent of a rank that its program has started. */
void tg_helpers_adopt(const struct tg_control *of_run, const struct tg_control *nested);

/* The owner calls this when the program has ended. It returns once the rank's events are in the trace, or are
 * saved for `merge`. */
void tg_helpers_finish(struct tg_control *control, bool succeeded);

#endif
