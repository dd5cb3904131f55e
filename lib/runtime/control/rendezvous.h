/* The rendezvous learns, without MPI, whether all ranks of a job are traced. A gather that only some ranks
 * start would wait for the others for ever, or fail the job when they end.
 *
 * Each rank enters its name in two folders: one in its node's /dev/shm, and one beside its output. Either may
 * be all that two ranks share. The first rank to reach a conclusion stores it there, and the others follow
 * it.
 *
 *     .tracegather-rendezvous-USER-JOB/0, 1, ...   an empty file for each rank
 *                                      mpi-0, ...  another for each whose program is seen to start MPI
 *                                      outcome     a symbolic link, since that is made and filled in one step
 */
#ifndef TG_RUNTIME_CONTROL_RENDEZVOUS_H
#define TG_RUNTIME_CONTROL_RENDEZVOUS_H

#include "runtime/control/control.h"

/* In whose name a rank takes part. */
enum tg_attendee {
    TG_TRACED_RANK,
    TG_MPI_PROGRAM_OF_RANK, /* It needs the other ranks' programs, and a script may hide one from us. */
    TG_RELUCTANT_RANK,      /* It had rather do without the gather. */
};

/* Says that this rank is traced. It may be repeated. */
void tg_rendezvous_enter(const struct tg_control *control, enum tg_attendee attendee);

/* Settles the control block's state. It waits for up to `timeout` for ranks that have not entered, and less
 * once the program has ended. If there will be no gather, it returns true to the one rank that should tell
 * the user. */
bool tg_rendezvous_hold(struct tg_control *control, int64_t timeout, enum tg_attendee attendee);

/* Tells the user that not all ranks have entered. */
void tg_rendezvous_explain_absence(const struct tg_control *control);

/* Whether a rank has left since all were found present. Before the gather starts, only one that has ended
 * does. */
bool tg_rendezvous_is_deserted(const struct tg_control *control);

/* A rank may leave once all ranks know the outcome, or when it ends. The last one removes the folders. */
void tg_rendezvous_leave(const struct tg_control *control);

/* Removes the folders of a job that has been killed. */
void tg_rendezvous_remove(const char *trace, uint64_t job);

#endif
