/* Lends a stack to work that needs more of one than the program's thread may have. A thread's can be as small
 * as 16 KiB and a signal handler's smaller still, while each of our paths takes 4 KiB. */
#ifndef TG_CORE_STACK_H
#define TG_CORE_STACK_H

#include <signal.h>
#include <stdbool.h>

/* Calls `work` on a stack that is mapped for this call, or on the present one if memory has run out. It costs
 * some microseconds, keeps errno, and is safe in a signal handler. */
void tg_call_on_spare_stack(void (*work)(void *context), void *context);

/* Calls the main work of one of our own processes, on a spare stack if `ulimit -s` leaves it less. */
void tg_call_despite_stack_limit(void (*work)(void *context), void *context);

/* Whether the calling thread has left its own stack, for a spare one or for that of its signal handlers. */
bool tg_is_off_own_stack(void);

/* Blocks the signals that can come at any time. Faults stay deliverable, since a blocked one is fatal. */
void tg_block_signals(sigset_t *before);

#endif
