#include "analysis/verdict/links.h"

#include "analysis/verdict/statistics.h"

/* Returns how much longer the pair's messages took to arrive than the same number of typical messages. */
static double excess_of(const struct tg_pair *pair, double typical)
{
    return (double)pair->receiving - typical * (double)pair->messages;
}

static double typical_message(const struct tg_activity_table *table)
{
    struct tg_weighted_values times = {0};
    for (size_t i = 0; i < table->pairs.count; i++)
        TG_APPEND(times,
                  (struct tg_weighted){
                      (double)table->pairs.items[i].receiving / (double)table->pairs.items[i].messages, 1});
    double typical = tg_quantile(&times, 0.25);
    free(times.items);
    return typical;
}

/* A call that completes several messages takes as long as the slowest, so all of them look slow. The other
 * end tells them apart: on the slow link it is also slow to send, or to receive the replies. */
static double evidence_for(const struct tg_activity_table *table, const struct tg_pair *pair, double typical)
{
    struct tg_pair back = tg_pair_of(table, pair->to, pair->from);
    double own = excess_of(pair, typical);
    return own + TG_MIN(own, TG_MAX((double)pair->sending, excess_of(&back, typical)));
}

/* Returns the pair with the strongest evidence, unless it is within one node or another pair comes close. */
static struct tg_link find_link(const struct tg_candidate *candidate, const struct tg_activity_table *table,
                                const struct tg_parameters *parameters, double typical)
{
    const struct tg_pair *best = NULL;
    for (const struct tg_pair *pair = table->pairs.items;
         pair && pair < table->pairs.items + table->pairs.count; pair++)
        if ((tg_has_rank(&candidate->ranks, pair->to) || tg_has_rank(&candidate->ranks, pair->from)) &&
            2 * excess_of(pair, typical) >= (double)candidate->worst_total &&
            (!best || evidence_for(table, pair, typical) > evidence_for(table, best, typical) ||
             (evidence_for(table, pair, typical) == evidence_for(table, best, typical) &&
              pair->from < best->from)))
            best = pair;
    if (!best || tg_share_a_host(table->trace, best->from, best->to))
        return TG_NO_LINK;
    for (const struct tg_pair *pair = table->pairs.items; pair < table->pairs.items + table->pairs.count;
         pair++)
        if (pair != best && (pair->from != best->to || pair->to != best->from) &&
            (tg_has_rank(&candidate->ranks, pair->to) || tg_has_rank(&candidate->ranks, pair->from)) &&
            evidence_for(table, pair, typical) >= parameters->most * evidence_for(table, best, typical))
            return TG_NO_LINK;
    return (struct tg_link){best->from, best->to};
}

static bool is_same_link(struct tg_link a, struct tg_link b)
{
    return a.from != TG_NONE && ((a.from == b.from && a.to == b.to) || (a.from == b.to && a.to == b.from));
}

void tg_find_links(struct tg_candidates *candidates, const struct tg_activity_table *table,
                   const struct tg_parameters *parameters)
{
    double typical = typical_message(table);
    for (size_t i = 0; i < candidates->count; i++) {
        struct tg_candidate *candidate = &candidates->items[i];
        bool transfers = !candidate->is_discarded && tg_subject_class(candidate->subject) == TG_TRANSFER;
        candidate->link = transfers ? find_link(candidate, table, parameters, typical) : TG_NO_LINK;
        bool is_clear = candidate->is_sustained && candidate->beyond_noise >= parameters->explains;
        candidate->is_discarded |= transfers && !is_clear && candidate->link.from == TG_NONE;
        for (struct tg_candidate *first = candidates->items; first < candidate && !candidate->is_discarded;
             first++) {
            if (!is_same_link(first->link, candidate->link))
                continue;
            for (size_t k = 0; k < candidate->removed.count; k++)
                TG_APPEND(first->removed, candidate->removed.items[k]);
            candidate->is_discarded = true;
        }
    }
}
