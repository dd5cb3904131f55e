/* Shows how far a long command has come, as one line on a terminal. The state is global to the process. Any
 * thread may report progress, which costs little whether or not the line is shown. tools/watcher.c draws the
 * line from a thread of its own. */
#ifndef TG_WORK_PROGRESS_H
#define TG_WORK_PROGRESS_H

#include <stddef.h>
#include <stdint.h>

/* Begins a stage. `what` is not copied. With a total, tg_progress_add counts towards it; with a total of 0,
 * progress is what tg_progress_reach last reported. */
void tg_progress_stage(const char *what, int64_t total);
void tg_progress_add(int64_t amount);

/* The trace's reader reports how far through the trace it is, from 0 to 1. Going back by more than half
 * begins another pass. */
void tg_progress_reach(double fraction);

/* Makes tg_progress_reach do nothing on this thread. When several threads read at once, one reports for
 * all. */
void tg_progress_ignore_this_thread(void);

/* Draws the line on standard error, if that is a terminal and we are in its foreground. */
void tg_progress_draw(int64_t seconds);

/* Erases the line, and writes this text to standard error. */
void tg_progress_interrupt(const char *text, size_t size);

/* Erases the line for good. A command must call this before it prints its results. */
void tg_progress_end(void);

#endif
