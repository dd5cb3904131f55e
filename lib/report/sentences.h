/* A verdict in words. Each result is allocated, and holds users' names as they are, for the caller to escape.
 */
#ifndef TG_REPORT_SENTENCES_H
#define TG_REPORT_SENTENCES_H

#include "analysis/verdict/stragglers.h"

const char *tg_verdict_name(enum tg_verdict verdict);

/* Who loses how much time, where and when. */
char *tg_say_finding(const struct tg_stragglers *result, const struct tg_finding *finding);

/* Who waits, and what a cure would save. */
char *tg_say_price(const struct tg_stragglers *result, const struct tg_finding *finding);

/* The kind of cause; empty if the trace does not show it. */
const char *tg_say_kind(const struct tg_finding *finding);

/* For a verdict with no finding. */
char *tg_say_nobody(const struct tg_stragglers *result);

/* What was matched, and how well the replay agrees. */
char *tg_say_basis(const struct tg_stragglers *result);

/* The replayed time less the measured, as a share of that. */
double tg_replay_error(const struct tg_stragglers *result);

#endif
