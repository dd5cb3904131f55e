/* Adds up one step summary (core/summaries.h), and writes it as rows. It bounds the rows of a summary and the
 * names of a run, whatever the program calls its ranges. A zeroed tally is empty. */
#ifndef TG_AGENT_MONITOR_TALLY_H
#define TG_AGENT_MONITOR_TALLY_H

#include "core/batch.h"

/* An account is a number for one row of a summary. This one is that of unannotated code. */
#define TG_UNANNOTATED_ACCOUNT 0

struct tg_step_tally {
    struct tg_batch known; /* It holds only the accounts' names and communicators. */
    TG_ARRAY(struct tg_summary_row) accounts;
    struct tg_map account_index;
    struct tg_batch rows; /* These summaries have not been shipped. */
    TG_ARRAY(struct tg_summary_row) messages;
    struct tg_map message_index;
};

void tg_step_tally_free(struct tg_step_tally *tally);

uint32_t tg_account_of_work(struct tg_step_tally *tally, const char *name);

/* `communicator` is an index in the batch, or TG_NONE. */
uint32_t tg_account_of_communication(struct tg_step_tally *tally, const struct tg_batch *batch,
                                     int64_t communicator);

/* This serves the kinds that have neither a name nor a subject. */
uint32_t tg_account_of_kind(struct tg_step_tally *tally, enum tg_summary_kind kind);

static inline void tg_tally_add(struct tg_step_tally *tally, uint32_t account, int64_t value)
{
    tally->accounts.items[account].value += value;
}

void tg_tally_count_message(struct tg_step_tally *tally, enum tg_summary_kind kind, int peer, int64_t time);

/* Appends the summary to `rows` if it is wanted, and empties the accounts. */
void tg_tally_close(struct tg_step_tally *tally, int64_t step, int64_t start, int64_t end, bool is_wanted);

/* Gives the caller the summaries that have been closed since the last call, as a batch. */
struct tg_batch tg_tally_take(struct tg_step_tally *tally);

#endif
