/* This process's part in a traced job: joining or starting it, forks, and the exit. */
#ifndef TG_RECORD_SESSION_H
#define TG_RECORD_SESSION_H

#include "record/slot.h"

/* For the entry points that MPI programs, NVTX and the CUDA driver look for. */
#define TG_EXPORT __attribute__((visibility("default")))

/* NULL until the session starts, and in a process that is not traced. */
extern struct tg_slot *tg_session;

/* Each way into the library calls this first. Without `run`, the first call makes a slot and its helpers. */
struct tg_slot *tg_session_start(void);

/* Set while the program's MPI carries the gather: moves it on, without blocking. */
extern void (*_Atomic tg_session_drive_gather)(void);

#endif
