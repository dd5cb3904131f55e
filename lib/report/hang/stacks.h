/* Prints the ranks' stacks for `hang`. Ranks with equal stacks share one, and long stacks are shortened. */
#ifndef TG_REPORT_HANG_STACKS_H
#define TG_REPORT_HANG_STACKS_H

#include <stdio.h>

#include "analysis/hang/diagnosis.h"

void tg_print_stacks(FILE *out, const struct tg_diagnosis *diagnosis);

/* Says why the state's stack with this index is missing or lacks its native frames. Returns NULL if it is
 * whole, and otherwise a constant. */
const char *tg_problem_of_stack(const struct tg_rank_state *state, size_t index);

#endif
