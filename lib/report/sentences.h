/* A verdict in words. Each result is allocated, and holds users' names as they are, for the caller to escape.
 */
#ifndef TG_REPORT_SENTENCES_H
#define TG_REPORT_SENTENCES_H

#include <stdio.h>

#include "analysis/verdict/stragglers.h"

const char *tg_verdict_name(enum tg_verdict_kind kind);

/* Who loses how much time, where and when. */
char *tg_say_finding(const struct tg_stragglers *result, const struct tg_finding *finding);

/* Who waits, and what a cure would save. */
char *tg_say_gain(const struct tg_stragglers *result, const struct tg_finding *finding);

/* The kind of cause, and the host and GPU to look at. It is empty if the trace shows neither. */
char *tg_say_advice(const struct tg_stragglers *result, const struct tg_finding *finding);

/* The rest are in job_sentences.c. This one is for a verdict with no finding. */
char *tg_say_no_finding(const struct tg_stragglers *result);

char *tg_say_bottleneck(const struct tg_stragglers *result, const struct tg_bottleneck *bottleneck);
char *tg_say_efficiency(const struct tg_stragglers *result);

/* Where the waiting goes. It is empty if there is little. */
char *tg_say_waiting(const struct tg_stragglers *result);

/* What was matched, and how much was inferred. */
char *tg_say_basis(const struct tg_stragglers *result);

/* The replayed time less the measured, as a share of that. */
double tg_replay_error(const struct tg_stragglers *result);

/* The share of the critical path's edges that were inferred from times. */
double tg_inferred_share(const struct tg_stragglers *result);

/* The name of the rank's GPU, or NULL if the trace lacks it. */
const char *tg_device_name(const struct tg_stragglers *result, int rank);

/* Whether the finding's time is on GPUs. */
bool tg_is_on_gpus(const struct tg_finding *finding);

#endif
