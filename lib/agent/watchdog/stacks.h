/* Adds the stacks of a rank's threads to its state. The first is that of the thread in an MPI call, or else
 * of the main thread. The others are those that tell something: the idle threads of libraries are left out,
 * and threads with equal stacks share one. The tracer's own frames are left out too. */
#ifndef TG_AGENT_WATCHDOG_STACKS_H
#define TG_AGENT_WATCHDOG_STACKS_H

#include "agent/watchdog/main_thread.h"
#include "analysis/hang/state.h"

/* It may take seconds, since the first stack in a library needs that library's symbols. */
void tg_take_stacks(struct tg_main_thread *main_thread, const struct tg_control *control,
                    struct tg_rank_state *state);

#endif
