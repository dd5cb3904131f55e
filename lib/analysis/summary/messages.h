/* Lists the data that went from one rank to another, in messages and by one-sided calls, and times the
 * transfers that no waiting disturbed. The summary and the report's matrix both add up this list. */
#ifndef TG_ANALYSIS_SUMMARY_MESSAGES_H
#define TG_ANALYSIS_SUMMARY_MESSAGES_H

#include "analysis/matches.h"

/* The sums over some messages. A zeroed struct is empty. */
struct tg_volume {
    int64_t count, bytes;
    int64_t one_sided_bytes;
    int64_t timed_bytes, transfer; /* of the messages that could be timed */
};

/* What went from one rank to another. */
struct tg_pair_volume {
    int from, to;
    struct tg_volume volume;
};

/* Visits each message once: if its send is in the selection and in the matching's `counted`, or else if its
 * receive is and the sender's rank is not selected. One of its ranks is TG_NONE if the trace does not say.
 *
 * A message that was timed is visited once more, with a `count` of 0 and only its timing. Transfers that
 * overlap between the same two ranks share their time. */
void tg_for_each_message(const struct tg_matching *matching, const struct tg_selection *selection,
                         void (*visit)(void *context, const struct tg_pair_volume *message), void *context);

void tg_volume_add(struct tg_volume *into, const struct tg_volume *more);

/* Returns bytes a second, or TG_NONE if no message was timed. */
int64_t tg_volume_bandwidth(const struct tg_volume *volume);

#endif
