#include "analysis/hang/communicators.h"

enum {
    MAX_VARIANTS = 64
};

void tg_collect_communicators(struct tg_diagnosis *diagnosis, struct tg_map *by_id)
{
    for (int rank = 0; rank < diagnosis->snapshot->world_size; rank++) {
        const struct tg_rank_state *state = diagnosis->snapshot->states[rank];
        for (size_t i = 0; state && i < state->communicators.count; i++) {
            const struct tg_comm_state *own = &state->communicators.items[i];
            uint64_t *entry = tg_map_add(by_id, own->live.id);
            struct tg_hung_comm *comm = tg_map_pointer(*entry);
            if (!comm) {
                comm = tg_allocate(1, sizeof *comm);
                *comm = (struct tg_hung_comm){own->live.id, own->live.members.library == TG_LIBRARY_NCCL,
                                              .mismatched_sequence = TG_NONE};
                *entry = (uintptr_t)comm;
                TG_APPEND(diagnosis->communicators, comm);
            }
            if (comm->states.count == 0 || TG_LAST(comm->states).rank != rank)
                TG_APPEND(comm->states, (struct tg_member_state){rank, own});
        }
    }
}

const struct tg_live_comm *tg_live_comm_of_member(const struct tg_hung_comm *comm, int rank)
{
    const struct tg_member_state *member =
        bsearch(&rank, comm->states.items, comm->states.count, sizeof *member, tg_compare_int);
    return member ? &member->state->live : NULL;
}

struct tg_collective tg_collective_at(const struct tg_live_comm *live, int64_t sequence)
{
    bool is_known =
        live && sequence >= 0 && sequence < live->entered && sequence >= live->entered - TG_LIVE_HISTORY;
    return is_known ? live->history[sequence % TG_LIVE_HISTORY]
                    : (struct tg_collective){TG_NONE, TG_NONE, TG_NO_CALL};
}

static void list_members(const struct tg_snapshot *snapshot, struct tg_hung_comm *comm)
{
    bool *belongs = tg_allocate((size_t)snapshot->world_size, sizeof *belongs);
    int size = 0;
    for (size_t i = 0; i < comm->states.count; i++) {
        belongs[comm->states.items[i].rank] = true;
        size = TG_MAX(size, comm->states.items[i].state->live.size);
    }
    const struct tg_members_ref *members = &comm->states.items->state->live.members;
    for (uint32_t i = 0; i < members->rank_range_count; i++) {
        struct tg_rank_range range =
            snapshot->states[comm->states.items->rank]->rank_ranges.items[members->offset + i];
        for (int k = 0; k < (range.stride ? range.count : 1); k++)
            if (range.first + k * range.stride != TG_NONE)
                belongs[range.first + k * range.stride] = true;
    }
    /* A member of an NCCL communicator does not know the others. But if the communicator is as large as
     * the job, every rank is a member. */
    for (int rank = 0; rank < snapshot->world_size; rank++)
        if (belongs[rank] || size == snapshot->world_size)
            TG_APPEND(comm->members, rank);
    comm->unknown_members = TG_MAX(size - (int)comm->members.count, 0);
    free(belongs);
}

static bool agree(const struct tg_variant *first, const struct tg_variant *second)
{
    if (first->dumped)
        return tg_calls_agree(first->dumped, second->dumped);
    struct tg_collective a = first->collective, b = second->collective;
    return a.call == b.call && (a.root == b.root || a.root == TG_NONE || b.root == TG_NONE) &&
           (a.bytes == b.bytes || a.bytes == TG_NONE || b.bytes == TG_NONE);
}

static int compare_variants(const void *a, const void *b)
{
    const struct tg_rank_list *first = &((const struct tg_variant *)a)->ranks;
    const struct tg_rank_list *second = &((const struct tg_variant *)b)->ranks;
    return first->count != second->count ? TG_COMPARE(second->count, first->count)
                                         : TG_COMPARE(first->items[0], second->items[0]);
}

void tg_add_to_variant(struct tg_hung_comm *comm, struct tg_variant made, int rank)
{
    size_t i = 0;
    while (i < comm->variants.count && !agree(&comm->variants.items[i], &made))
        i++;
    if (i == MAX_VARIANTS)
        return;
    if (i == comm->variants.count)
        TG_APPEND(comm->variants, made);
    struct tg_variant *variant = &comm->variants.items[i];
    if (made.collective.bytes != TG_NONE)
        variant->collective.bytes = made.collective.bytes;
    TG_APPEND(variant->ranks, rank);
}

bool tg_has_variants(struct tg_hung_comm *comm)
{
    if (comm->variants.count == 1)
        free(comm->variants.items[--comm->variants.count].ranks.items);
    TG_SORT(comm->variants, compare_variants);
    return comm->variants.count > 0;
}

/* Returns whether the members disagree on this collective, and leaves the variants filled if they do. */
static bool differs_at(struct tg_hung_comm *comm, int64_t sequence, bool compares_bytes)
{
    for (size_t i = 0; i < comm->states.count; i++) {
        struct tg_collective made = tg_collective_at(&comm->states.items[i].state->live, sequence);
        if (!compares_bytes)
            made.bytes = TG_NONE;
        if (made.call != TG_NO_CALL)
            tg_add_to_variant(comm, (struct tg_variant){made}, comm->states.items[i].rank);
    }
    return tg_has_variants(comm);
}

void tg_examine_communicator(const struct tg_snapshot *snapshot, struct tg_hung_comm *comm)
{
    if (comm->members.count > 0)
        return;
    list_members(snapshot, comm);
    int64_t fewest_entered = INT64_MAX;
    for (size_t i = 0; i < comm->states.count; i++)
        fewest_entered = TG_MIN(fewest_entered, comm->states.items[i].state->live.entered);
    /* MPI tolerates some unequal sizes. So sizes are compared only where a member may still be inside the
     * collective. */
    for (int64_t sequence = TG_MAX(fewest_entered - TG_LIVE_HISTORY, 0); sequence <= fewest_entered;
         sequence++) {
        if (differs_at(comm, sequence, comm->is_nccl || sequence >= fewest_entered - 1)) {
            comm->mismatched_sequence = sequence;
            return;
        }
    }
}
