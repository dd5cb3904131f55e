/* The words of `hang` for what only Flight Recorder dumps have. The text gives PyTorch's own sequence
 * numbers, which its messages also have, and which count from 1. */
#ifndef TG_REPORT_HANG_DUMPS_H
#define TG_REPORT_HANG_DUMPS_H

#include <stdio.h>

#include "analysis/hang/diagnosis.h"

void tg_print_dumped_group(FILE *out, const struct tg_dumped_group *group);
void tg_print_dumped_call(FILE *out, const struct tg_dumps *dumps, const struct tg_dumped_call *call);
void tg_print_dumped_whereabouts(FILE *out, const struct tg_dumps *dumps, int rank);

/* Names the culprits, if there are any. */
void tg_print_dump_verdict(FILE *out, const struct tg_diagnosis *diagnosis);

/* Lists the members that are not in the operation. `heading` is for those that have not come to it. */
void tg_print_dumped_absences(FILE *out, const struct tg_blockage *blockage, const char *heading);

/* Says of the culprits that are in no operation that their stacks do not show where they are. */
void tg_print_note_on_last_stacks(FILE *out, const struct tg_diagnosis *diagnosis);

/* Says why each undecided rank is not blamed. */
void tg_print_dump_doubts(FILE *out, const struct tg_diagnosis *diagnosis);

/* Returns NULL for TG_NO_DOUBT. */
const char *tg_reason_of_doubt(enum tg_doubt doubt);

/* Whether the call that the rank is shown by is one that it has not finished. */
bool tg_is_in_shown_call(const struct tg_dumps *dumps, int rank);

#endif
