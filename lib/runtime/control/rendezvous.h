/* The rendezvous learns, without MPI, whether all ranks of a job are traced. A gather that only some ranks
 * start would wait for the others for ever, or fail the job when they end.
 *
 * Each rank enters its name in two folders: one in its node's /dev/shm, and one beside its output. Either may
 * be all that two ranks share. The first rank to reach a conclusion stores it there, and the others follow
 * it.
 *
 *     .tracegather-rendezvous-USER-JOB/0, 1, ...   an empty file for each rank
 *                                      outcome     a symbolic link, since that is made and filled in one step
 */
#ifndef TG_RUNTIME_CONTROL_RENDEZVOUS_H
#define TG_RUNTIME_CONTROL_RENDEZVOUS_H

#include "runtime/control/control.h"

/* Says that this rank is traced. It may be repeated. */
void tg_rendezvous_enter(const struct tg_control *control);

/* Settles the control block's state, and tells the user if there will be no gather. It waits for up to
 * `timeout` for ranks that have not entered, and less once the program has ended. With `objects`, this rank
 * had rather do without the gather. */
void tg_rendezvous_hold(struct tg_control *control, int64_t timeout, bool objects);

/* Whether a rank has left since all were found present. Before the gather starts, only one that has ended
 * does. */
bool tg_rendezvous_is_deserted(const struct tg_control *control);

/* A rank may leave once all ranks know the outcome, or when it ends. The last one removes the folders. */
void tg_rendezvous_leave(const struct tg_control *control);

/* Removes the folders of a job that has been killed. */
void tg_rendezvous_remove(const char *trace, uint64_t job);

#endif
