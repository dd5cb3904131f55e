/* A session is this process's membership of a traced rank, and has nothing to do with a Unix session. This
 * file decides which control block the process records into (current.h), and looks after forks and the exit.
 *
 *   The process was started                      Its control block
 *   by `run`, or by a process of the rank        is the rank's, which TG_CONTROL_VARIABLE names
 *   by a launcher under `run`, such as torchrun  is a new one, which supersedes that of `run`
 *   without `run`, linked to the library         is a new one, made at the first call
 *   without `run`, and imports the package       is a waiting one, until a profile starts (profile.h) */
#ifndef TG_RUNTIME_SESSION_H
#define TG_RUNTIME_SESSION_H

#include "runtime/current.h"

/* Every entry point of the library calls this first. Without `run`, the first call creates a control block
 * and starts its helpers. Returns tg_session, which is NULL if the process is not traced. */
struct tg_control *tg_session_start(void);

/* Prepares for a profile that the program may start later. Unless `run` has begun a session, this one waits
 * and records nothing. */
void tg_session_wait(void);

/* Returns the settings of the `run` that this process is under, or NULL. */
const struct tg_settings *tg_session_run_settings(void);

/* Makes this process the rank that `launch` describes, and the owner of its control block. The helpers are
 * not started yet. Returns NULL if memory runs out. */
struct tg_control *tg_session_become_rank(const struct tg_settings *settings, struct tg_launch launch);

/* Whether this process has initialised MPI. It can do so without passing our wrappers, and an MPI_Init in the
 * proxy would then abort the job. */
bool tg_mpi_was_started(void);

/* Lets an agent that has just started read this process's stacks, unless it is too late (ptracer.h). */
void tg_session_admit_agent(void);

/* Finishes the rank as the exit would, for a process that will end without its exit handlers. */
void tg_session_finish(bool succeeded);

#endif
