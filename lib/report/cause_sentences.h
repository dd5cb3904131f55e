/* The parts of a finding's sentences that come from its explanation. */
#ifndef TG_REPORT_CAUSE_SENTENCES_H
#define TG_REPORT_CAUSE_SENTENCES_H

#include <stdio.h>

#include "analysis/verdict/verdict.h"

bool tg_knows_code(const struct tg_explanation *why);

/* Writes " in FUNCTION (where)" or " between CALL and CALL" after `lead`. It writes nothing if neither is
 * known. */
void tg_say_code(FILE *out, const char *lead, const struct tg_explanation *why);

/* Appends to a sentence what crowds the rank's cores, if that is known. */
void tg_say_crowding(FILE *out, const struct tg_finding *finding);

/* Writes the sentences that follow a finding's first. If that one has not told the mechanism and the code,
 * these do. */
void tg_say_why(FILE *out, const struct tg_finding *finding, bool has_told);

#endif
