/* Records the intervals that the program names, and the steps that they mark.
 *
 * A range is pushed and popped on one thread, and ranges nest. A span may end on any thread, and may overlap
 * others. Both are followed outside windows too, in the live state, so that `hang` can name them. */
#ifndef TG_RUNTIME_RANGES_H
#define TG_RUNTIME_RANGES_H

#include <stdbool.h>
#include <stdint.h>

struct tg_label;

/* Each domain, which is any address, has its own stack on each thread. These return the range's depth in that
 * stack, from 0, or a negative number for a failure. With `keep` false a range is not recorded, but it may
 * still mark a step. */
int tg_range_push(const void *domain, const struct tg_label *label, bool keep);
int tg_range_push_name(const void *domain, const char *name, bool keep);
int tg_range_pop(const void *domain);

/* The first returns the span's id, which is never 0. */
uint64_t tg_span_start(const struct tg_label *label, bool keep);
void tg_span_end(uint64_t id);

/* Begins a step for tracegather_step(), where no range marks the steps. */
void tg_record_step(void);

/* Begins a step for the MPI call that --step-range names, or for PyTorch's optimizer. The step has the
 * domain, unless that is NULL. */
void tg_record_step_now(const char *domain);

/* Takes back the step that tg_record_step began at this window_step, if nothing has been recorded in it.
 * With UINT64_MAX it does so in any case. Returns whether it did. */
bool tg_record_withdraw_step(uint64_t window_step);

void tg_ranges_after_fork(void);

#endif
