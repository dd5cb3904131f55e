/* How far a long command has come, as one line on a terminal. Any thread may report, and reports cost little
 * whether or not the line is shown. */
#ifndef TG_WORK_PROGRESS_H
#define TG_WORK_PROGRESS_H

#include <stddef.h>
#include <stdint.h>

/* `what` must last. With a total of 0 the stage is as far as the trace's reader is. */
void tg_progress_stage(const char *what, int64_t total);
void tg_progress_add(int64_t amount);

/* For the reader: its place in the trace, from 0 to 1. To go back more than half way begins another pass. */
void tg_progress_reach(double fraction);

/* Of several threads that read at once, one speaks for all. */
void tg_progress_ignore_this_thread(void);

/* Draws the line on standard error, if that is a terminal and we are in its foreground. */
void tg_progress_draw(int64_t seconds);

/* Writes to standard error, in place of the line. */
void tg_progress_interrupt(const char *text, size_t size);

/* Erases the line for good. Results are printed only after this. */
void tg_progress_end(void);

#endif
