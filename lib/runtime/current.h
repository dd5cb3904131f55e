/* The control block that this process records into. Everything in the library reads these variables, and this
 * file depends on none of it. session.c sets the first, and the progress engine the second. */
#ifndef TG_RUNTIME_CURRENT_H
#define TG_RUNTIME_CURRENT_H

#include "runtime/control/control.h"

/* Marks the entry points that MPI programs, NVTX and the CUDA driver look for. */
#define TG_EXPORT __attribute__((visibility("default")))

/* It is NULL until the session starts, and in a process that is not traced. A profile may replace it. */
extern struct tg_control *tg_session;

/* It is set while the program's MPI carries the gather. A call advances the gather without blocking. */
extern void (*_Atomic tg_session_drive_gather)(void);

/* Whether this process is traced with any of these sources. */
static inline bool tg_records(unsigned sources)
{
    return tg_session && tg_session->settings.sources & sources;
}

#endif
