/* The two processes that work for a control block, and the control block's owner's duty to start and await
 * them. The agent packs and, on rank 0, writes. The proxy carries the gather when the program has no MPI. */
#ifndef TG_RUNTIME_CONTROL_HELPERS_H
#define TG_RUNTIME_CONTROL_HELPERS_H

#include "runtime/control/control.h"

/* In a helper: the locked file that shows it is alive. */
#define TG_LOCK_DESCRIPTOR 3

/* A helper's second argument, if it has one. */
#define TG_TASK_RECOVER "recover"   /* finish what a dead agent began */
#define TG_TASK_SIGN_OFF "sign-off" /* tell the launcher, for a dead proxy, that the rank has left MPI */

/* Tells a slow agent from a dead or stuck one. Zeroed before its first use. */
struct tg_agent_watch {
    uint64_t heartbeat;
    int64_t checked_at, stalled_for;
    bool gone;
};

/* False once the agent has ended or made no progress for --timeout. Cheap to call often. */
bool tg_agent_is_working(struct tg_control *control, struct tg_agent_watch *watch);

/* Tells the user, once, of an agent that is no longer working. The spool still takes events. */
void tg_agent_report_loss(struct tg_control *control);

/* Sets the variables through which NVTX and the CUDA driver find our library. False if one of them already
 * names another tool, which keeps it. */
bool tg_export_injection(const char *library);

/* The same for NCCL's profiler plugin. Another plugin stays, and NVTX then tells of most communicators. */
void tg_export_nccl_plugin(const struct tg_settings *settings, const char *library);

/* Whether MPI could carry this rank's packets to rank 0. */
bool tg_can_gather(const struct tg_control *control);

/* Whether what the agent packs now will reach the trace while the job runs. */
bool tg_gather_will_commit(const struct tg_control *control, bool program_drives_it);

/* Starts those that the settings call for and that were not started before. */
void tg_helpers_start(struct tg_control *control);

/* Waits for the end of the roll call. True if all are present. */
bool tg_await_rendezvous(struct tg_control *control);

/* The rank's program has ended. Returns when its events are in the trace, or saved for `merge`. */
void tg_helpers_finish(struct tg_control *control, bool succeeded);

/* A helper's first act: leaves the job's session and core, and opens the control block named in its
 * arguments. */
struct tg_control *tg_helper_enter(int argc, char **argv, const char *name);

bool tg_owner_is_alive(const struct tg_control *control);

#endif
