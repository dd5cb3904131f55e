/* Runs --on-alert's command for each alert, and never waits for it while the job runs. A zeroed struct runs
 * none. */
#ifndef TG_AGENT_MONITOR_HOOKS_H
#define TG_AGENT_MONITOR_HOOKS_H

#include <sys/types.h>

#include "runtime/control/control.h"

struct tg_hooks {
    struct tg_hook {
        pid_t process; /* It leads a process group. It is 0 in an entry that is free. */
        int output;
        int64_t started_at;
    } each[8];
};

/* The command gets the JSON and a line break on its standard input. */
void tg_hooks_start(struct tg_hooks *hooks, const struct tg_control *control, const char *json);

/* Reports the commands that have failed, and kills those that have run for `limit`. Returns whether any is
 * left. */
bool tg_hooks_attend(struct tg_hooks *hooks, int64_t limit);

#endif
