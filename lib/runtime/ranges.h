/* Ranges, spans and the steps that they mark. They are followed outside windows too, on the thread's board.
 */
#ifndef TG_RUNTIME_RANGES_H
#define TG_RUNTIME_RANGES_H

#include <stdbool.h>
#include <stdint.h>

struct tg_label;

/* Each domain has its own stack on each thread. These return the range's depth in it, from 0, or a negative
 * number for a failure. A range with `keep` false only counts steps. */
int tg_range_push(const void *domain, const struct tg_label *label, bool keep);
int tg_range_push_name(const void *domain, const char *name, bool keep);
int tg_range_pop(const void *domain);

/* A range that may end on any thread. The id is never 0. */
uint64_t tg_span_start(const struct tg_label *label, bool keep);
void tg_span_end(uint64_t id);

/* Starts a step that no range marks. */
void tg_record_step(void);

/* Takes back the step that tg_record_step began at this position, if nothing else was recorded there. */
bool tg_record_withdraw_step(uint64_t window_step);

void tg_ranges_after_fork(void);

#endif
