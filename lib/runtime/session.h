/* This process's part in a traced job: joining or starting it, forks, and the exit. */
#ifndef TG_RUNTIME_SESSION_H
#define TG_RUNTIME_SESSION_H

#include "runtime/control/control.h"

/* For the entry points that MPI programs, NVTX and the CUDA driver look for. */
#define TG_EXPORT __attribute__((visibility("default")))

/* NULL until the session starts, and in a process that is not traced. */
extern struct tg_control *tg_session;

/* Each way into the library calls this first. Without `run`, the first call makes a control block and its
 * helpers. */
struct tg_control *tg_session_start(void);

/* For a program that may start a profile later (profile.h): unless `run` has begun a session, this one waits
 * and records nothing. */
void tg_session_wait(void);

/* The settings of the `run` that this process is under, or NULL. */
const struct tg_settings *tg_session_run_settings(void);

/* Makes this process the rank that `launch` says, in a control block that it owns, whose helpers are not
 * started yet. NULL if memory runs out. */
struct tg_control *tg_session_become_rank(const struct tg_settings *settings, struct tg_launch launch);

bool tg_mpi_was_started(void);

/* What the exit does, for a process that will end without its exit handlers. */
void tg_session_finish(bool succeeded);

/* Set while the program's MPI carries the gather: moves it on, without blocking. */
extern void (*_Atomic tg_session_drive_gather)(void);

#endif
