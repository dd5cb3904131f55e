/* Puts a verdict into English sentences, which the text and the HTML page share. Each tg_say function returns
 * an allocated string that the caller frees. Users' names are in it unchanged, so the caller must escape
 * it. */
#ifndef TG_REPORT_SENTENCES_H
#define TG_REPORT_SENTENCES_H

#include <stdio.h>

#include "analysis/verdict/stragglers.h"

const char *tg_verdict_name(enum tg_verdict_kind kind);

/* Says who loses how much time, where and when. */
char *tg_say_finding(const struct tg_stragglers *result, const struct tg_finding *finding);

/* Says who waits for the finding, and what a fix would save. */
char *tg_say_gain(const struct tg_stragglers *result, const struct tg_finding *finding);

/* Says what kind of cause it is, and which node and GPU to look at. It is empty if the trace shows
 * neither. */
char *tg_say_advice(const struct tg_stragglers *result, const struct tg_finding *finding);

/* Says that there is no straggler, or why there is no verdict. */
char *tg_say_no_finding(const struct tg_stragglers *result);

char *tg_say_bottleneck(const struct tg_stragglers *result, const struct tg_bottleneck *bottleneck);
char *tg_say_efficiency(const struct tg_stragglers *result);

/* Says where the waiting goes. It is empty if there is little waiting. */
char *tg_say_waiting(const struct tg_stragglers *result);

/* Says how long the set-up, the main loop and the wrap-up take. It is empty if there is no main loop. */
char *tg_say_main_loop(const struct tg_stragglers *result);

/* Returns the finding's gain as a share of the main loop, if it lies in one, and else of the run. */
double tg_gain_in_loop(const struct tg_stragglers *result, const struct tg_finding *finding);

/* Returns the share of the time that an onset or a ramp costs at the end of the trace. */
double tg_gain_now(const struct tg_stragglers *result, const struct tg_finding *finding);

/* Returns when an onset or a ramp begins, from the trace's origin. The table must be of summaries. */
int64_t tg_time_of_onset(const struct tg_stragglers *result, const struct tg_finding *finding);

/* Returns the last step of a lasting delay that has ended, or TG_NONE. */
int64_t tg_last_step_of(const struct tg_stragglers *result, const struct tg_finding *finding);

/* Says what the verdict rests on: how much was matched, and how much was inferred. */
char *tg_say_basis(const struct tg_stragglers *result);

/* Returns the replayed length of the run less the measured one, as a share of the measured one. */
double tg_replay_error(const struct tg_stragglers *result);

/* Returns the share of the critical path's edges that were inferred from times. */
double tg_inferred_share(const struct tg_stragglers *result);

/* Whether the finding's time is on GPUs. */
bool tg_is_on_gpus(const struct tg_finding *finding);

#endif
