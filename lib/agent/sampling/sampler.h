/* The sampler serves the sources `os` and `stacks`. It is a thread of the agent, and reads the rank from
 * outside, so the program gains no thread, gets no signal and is never stopped.
 *
 *     processes.h --> thread.h --> accounts.h, ../stacks/ --> harvest.h --> the packer, in the main thread
 *                                  counters.h -------------->
 *
 * It works while windows are open, and sleeps once none has been for a second. */
#ifndef TG_AGENT_SAMPLING_SAMPLER_H
#define TG_AGENT_SAMPLING_SAMPLER_H

#include "agent/sampling/harvest.h"

void tg_sampler_start(struct tg_control *control);

/* Makes the sampler look for new processes at once. */
void tg_sampler_notify(void);

/* Returns all that has been sampled up to now, which is nothing in a process that has not started the
 * sampler. The caller frees it. */
struct tg_harvest tg_sampler_take(void);

/* Moves the same to the packer's sampled batch. */
void tg_sampler_deliver(struct tg_packer *packer);

/* Drops what has not been delivered, and ends the sampling for good. */
void tg_sampler_stop(void);

#endif
