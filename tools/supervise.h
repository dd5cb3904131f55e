/* Runs a program as a child, in a way that its launcher cannot tell from running it directly. */
#ifndef TG_TOOLS_SUPERVISE_H
#define TG_TOOLS_SUPERVISE_H

/* Calls `start` in a child, where it must not return, and passes signals on to it. Returns the child's wait
 * status. */
int tg_supervise(void (*start)(void *context), void *context);

/* Ends this process as the child ended: by the same signal, or with the same status. */
_Noreturn void tg_end_like(int wait_status);

#endif
