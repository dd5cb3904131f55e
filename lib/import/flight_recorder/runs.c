#include "import/flight_recorder/runs.h"

/* A later value prevails where a rank's groups differ. */
enum age {
    CURRENT,
    PROBABLY_STALE,
    BEFORE_RESTART,
    STALE,
};

static const struct tg_dumped_member *last_to_begin(const struct tg_dumped_group *group)
{
    const struct tg_dumped_member *last = group->memberships.items[0];
    for (size_t i = 1; i < group->memberships.count; i++)
        if (group->memberships.items[i]->span.first_issued_at > last->span.first_issued_at)
            last = group->memberships.items[i];
    return last;
}

/* The nodes' clocks may differ. So times count only if they are a whole timeout apart, as they are after a
 * run that has hung, or if the ids or the sequence numbers disagree as well. */
static enum age age_of(const struct tg_dumps *dumps, const struct tg_dumped_member *own,
                       const struct tg_dumped_member *peer)
{
    const struct tg_dumped_span *span = &peer->span;
    if (dumps->ranks.items[own->rank].last_issued_at >= span->first_issued_at)
        return CURRENT;
    bool has_times = own->span.first_issued_at > 0;
    /* A peer may well come to the rank's open collective, or to its next one, after a timeout. */
    bool is_elsewhere = own->joined >= span->first_sequence ||
                        (own->head.exists && own->head.call.sequence != span->first_sequence);
    if (has_times && is_elsewhere && own->span.deadline < span->first_issued_at)
        return STALE;
    if (dumps->ranks.items[peer->rank].has_restarted && own->id != TG_NONE && own->id < peer->id &&
        (own->joined > span->first_sequence || (own->id == 0 && tg_is_default_group(own->group))))
        return BEFORE_RESTART;
    return has_times && own->joined > peer->issued ? PROBABLY_STALE : CURRENT;
}

static int64_t last_time_in(const struct tg_dumps *dumps, const struct tg_dumped_group *group)
{
    int64_t last = 0;
    for (size_t i = 0; i < group->memberships.count; i++)
        last = TG_MAX(last, dumps->ranks.items[group->memberships.items[i]->rank].last_issued_at);
    return last;
}

static bool lists_all_ranks(const struct tg_dumped_group *group)
{
    return tg_is_default_group(group) && group->listed.count > 0;
}

/* Runs of different sizes share no default group, so their members never meet in age_of. */
static void find_other_sizes(const struct tg_dumps *dumps, enum age *ages)
{
    int64_t latest = 0;
    for (size_t i = 0; i < dumps->groups.count; i++)
        if (lists_all_ranks(dumps->groups.items[i]))
            latest = TG_MAX(latest, last_time_in(dumps, dumps->groups.items[i]));
    for (size_t i = 0; i < dumps->groups.count; i++) {
        const struct tg_dumped_group *group = dumps->groups.items[i];
        bool is_stale = lists_all_ranks(group) && last_time_in(dumps, group) < latest;
        for (size_t k = 0; is_stale && k < group->memberships.count; k++)
            ages[group->memberships.items[k]->rank] = STALE;
    }
}

/* The rank has issued nothing in the new groups, but may still wait in an old one. */
static void begin_anew(struct tg_dumped_rank *rank)
{
    struct tg_dumped_rank empty = {
        .state = TG_DUMP_READ,
        .has_all_entries = true,
        .may_wait = rank->may_wait || (rank->shown_group && rank->shown_call.state < TG_DUMPED_ENDED),
        .last_finished = rank->last_finished,
        .shown_group = rank->shown_group,
        .shown_call = rank->shown_call,
        .shown_peer = rank->shown_peer,
        .has_statuses = rank->has_statuses};
    tg_dumped_rank_free(rank);
    *rank = empty;
}

void tg_set_earlier_runs_aside(struct tg_dumps *dumps)
{
    enum age *ages = tg_allocate(dumps->ranks.count, sizeof *ages);
    for (size_t i = 0; i < dumps->groups.count; i++) {
        const struct tg_dumped_group *group = dumps->groups.items[i];
        if (group->memberships.count == 0 || group->is_miscounted)
            continue;
        const struct tg_dumped_member *peer = last_to_begin(group);
        for (size_t k = 0; k < group->memberships.count; k++) {
            const struct tg_dumped_member *own = group->memberships.items[k];
            enum age age = age_of(dumps, own, peer);
            ages[own->rank] = TG_MAX(ages[own->rank], age);
        }
    }
    find_other_sizes(dumps, ages);
    for (size_t i = 0; i < dumps->ranks.count; i++) {
        struct tg_dumped_rank *rank = &dumps->ranks.items[i];
        if (ages[i] == BEFORE_RESTART) {
            begin_anew(rank);
        } else if (ages[i] != CURRENT) {
            tg_dumped_rank_free(rank);
            *rank = (struct tg_dumped_rank){TG_DUMP_STALE, .last_finished = TG_NONE};
            dumps->has_rejected_files = true;
        }
    }
    free(ages);
}
