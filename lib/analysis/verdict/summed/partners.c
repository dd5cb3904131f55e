#include "analysis/verdict/summed/partners.h"

#include "analysis/verdict/parameters.h"

struct finder {
    struct tg_activity_table *table;
    int rank, components;
    struct tg_map
        first_users; /* from a communicator's id to the first rank that was seen with it, plus one */
};

static bool is_partner(const struct tg_activity_table *table, int rank, int other)
{
    return other >= 0 && other != rank && table->ranks[other].is_selected;
}

static void connect(struct finder *finder, int other)
{
    if (is_partner(finder->table, finder->rank, other) &&
        tg_table_connect(finder->table, finder->rank, other)) {
        finder->components--;
        finder->table->sums->has_partners = true;
    }
}

static void connect_members(struct finder *finder, const struct tg_batch *batch,
                            const struct tg_communicator *communicator)
{
    /* Summaries do not say whether PyTorch's loader has workers, so its noise is allowed for. */
    finder->table->loads_ahead |= communicator->library == TG_LIBRARY_PROCESS_GROUP;
    uint64_t *first_user = tg_map_add(&finder->first_users, communicator->id);
    if (*first_user != 0) {
        connect(finder, (int)*first_user - 1);
        return;
    }
    *first_user = (uint64_t)finder->rank + 1;
    for (uint32_t i = 0; i < communicator->rank_range_count; i++) {
        struct tg_rank_range range = batch->members.items[communicator->first_rank_range + i];
        for (int32_t member = 0; member < range.count; member++)
            connect(finder, range.first + member * range.stride);
    }
}

static const struct tg_summary_row *first_message_row(const struct tg_batch *batch)
{
    const struct tg_summary_row *row = batch->summaries.items + batch->summaries.count;
    while (row > batch->summaries.items &&
           (row[-1].kind == TG_SUMMARY_SENT || row[-1].kind == TG_SUMMARY_RECEIVED))
        row--;
    return row;
}

static bool see_summary(void *context, const struct tg_step_summary *summary)
{
    struct finder *finder = context;
    const struct tg_batch *batch = summary->batch;
    if (!summary->opens_batch)
        return true;
    for (size_t i = 0; i < batch->communicators.count; i++)
        connect_members(finder, batch, &batch->communicators.items[i]);
    for (const struct tg_summary_row *row = first_message_row(batch); row <= &TG_LAST(batch->summaries);
         row++)
        connect(finder, row->subject);
    return finder->components > 1;
}

bool tg_find_partners(struct tg_activity_table *table, struct tg_summary_series *series)
{
    struct finder finder = {table};
    bool read = true;
    for (int rank = 0; read && rank < table->trace->world_size; rank++) {
        read = tg_rank_has_summaries(series, rank, &table->ranks[rank].is_selected);
        finder.components += table->ranks[rank].is_selected ? 1 : 0;
    }
    /* In most jobs the first batch connects all ranks. */
    for (; read && finder.components > 1 && finder.rank < table->trace->world_size; finder.rank++)
        read = tg_read_summaries(series, finder.rank, &(struct tg_summary_place){0}, see_summary, &finder);
    tg_table_settle_components(table);
    tg_map_free(&finder.first_users);
    return read;
}

void tg_add_messages(struct tg_activity_table *table, int rank, const struct tg_batch *batch)
{
    struct tg_rank_totals *own = &table->ranks[rank];
    for (const struct tg_summary_row *row = first_message_row(batch); row <= &TG_LAST(batch->summaries);
         row++) {
        if (!is_partner(table, rank, row->subject) || row->value == 0)
            continue;
        if (row->kind == TG_SUMMARY_SENT) {
            tg_table_pair(table, rank, row->subject)->messages += row->value;
            own->sends += row->value;
            own->first_sent = TG_MIN(own->first_sent, row->start);
        } else if (row->start < own->first_received) {
            own->first_received = row->start;
            own->first_sender = row->subject;
        }
    }
}

/* The order of the messages is lost. But a rank that sends some partners clearly more than others, and about
 * as many as each sends it, is taken to answer them. */
void tg_infer_replies(struct tg_activity_table *table)
{
    struct spread {
        int64_t fewest, most, answered;
    } *spreads = tg_allocate((size_t)table->trace->world_size, sizeof *spreads);
    for (size_t i = 0; i < table->pairs.count; i++) {
        const struct tg_pair *pair = &table->pairs.items[i];
        struct spread *own = &spreads[pair->from];
        int64_t asked = tg_pair_of(table, pair->to, pair->from).messages;
        own->fewest = own->fewest > 0 ? TG_MIN(own->fewest, pair->messages) : pair->messages;
        own->most = TG_MAX(own->most, pair->messages);
        own->answered += TG_MIN(pair->messages, asked);
    }
    for (int rank = 0; rank < table->trace->world_size; rank++)
        if ((double)spreads[rank].most > tg_default_parameters.more_work * (double)spreads[rank].fewest + 1)
            table->ranks[rank].replies = spreads[rank].answered;
    free(spreads);
}
