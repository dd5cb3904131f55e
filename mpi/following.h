/* Whether the wrappers follow the program's MPI calls.
 *
 * To follow a call is to number its operations and to show it in the live state, in a window or not. A call
 * that is not followed goes straight to MPI. Our MPI_Init (init.c) switches following on, and MPI_Finalize
 * switches it off. */
#ifndef TG_MPI_FOLLOWING_H
#define TG_MPI_FOLLOWING_H

#include "communicators.h"
#include "runtime/thread.h"

extern struct tg_calls {
    bool following;
    bool threaded;        /* The program has MPI_THREAD_MULTIPLE, or may have. */
    uint16_t step_call;   /* Each return of this call begins a step. */
    pthread_mutex_t lock; /* It guards the communicators and the requests, and is taken only if `threaded`. */
} tg_calls;

/* MPI must be running when this switches following on. */
void tg_calls_follow(bool follow);

/* Shows in the live state that this thread is in a call that has no operation. TG_NO_CALL ends that. */
void tg_call_show(enum tg_call_name name);

#endif
