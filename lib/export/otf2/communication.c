#include "export/otf2/communication.h"

struct tg_otf2_communication tg_otf2_communication_of(const struct tg_export *export)
{
    const struct tg_trace *trace = export->trace;
    struct tg_otf2_communication communication = {
        .matching = export->matching,
        .archive_ranks = tg_allocate((size_t)trace->world_size, sizeof(int)),
        .posts = tg_allocate(export->matching->endpoints.count, sizeof(struct tg_otf2_post))};
    for (int rank = 0; rank < trace->world_size; rank++) {
        communication.archive_ranks[rank] = TG_NONE;
        if (tg_selects_rank(trace, export->selection, rank))
            communication.archive_ranks[rank] = (int)TG_APPEND(communication.ranks, rank);
    }
    return communication;
}

static uint64_t key_of(size_t membership, int rank)
{
    return (uint64_t)membership << 32 | (uint32_t)rank;
}

int64_t tg_otf2_rank_within(const struct tg_otf2_communication *communication,
                            const struct tg_endpoint *endpoint, int rank)
{
    uint32_t membership = communication->matching->communicators.items[endpoint->communicator].membership;
    const uint64_t *place = tg_map_find(&communication->ranks_within, key_of(membership, rank));
    return place ? (int64_t)*place : TG_NONE;
}

static void number_members(struct tg_otf2_communication *communication)
{
    const struct tg_matching *matching = communication->matching;
    for (size_t i = 0; i < matching->memberships.count; i++) {
        const struct tg_membership *members = &matching->memberships.items[i];
        uint64_t place = 0;
        for (size_t k = 0; k < members->ranks.count; k++) {
            int rank = members->ranks.items[k];
            if (tg_otf2_archive_rank(communication, rank) != TG_NONE)
                *tg_map_add(&communication->ranks_within, key_of(i, rank)) = place++;
        }
    }
}

static bool is_whole(const struct tg_endpoint *endpoint)
{
    return endpoint->posted != TG_UNSEEN && endpoint->left != TG_UNSEEN;
}

/* A send needs no completion, since the program may have freed its request. */
static bool can_write_message(const struct tg_otf2_communication *communication, const struct tg_match *match)
{
    const struct tg_endpoint *send = tg_match_endpoint(communication->matching, match, 0),
                             *receive = tg_match_endpoint(communication->matching, match, 1);
    return send->posted != TG_UNSEEN && is_whole(receive) &&
           tg_otf2_rank_within(communication, send, send->rank) != TG_NONE &&
           tg_otf2_rank_within(communication, send, receive->rank) != TG_NONE;
}

static struct tg_otf2_match settle_collective(const struct tg_otf2_communication *communication,
                                              const struct tg_match *match)
{
    const struct tg_matching *matching = communication->matching;
    const struct tg_endpoint *first = tg_match_endpoint(matching, match, 0);
    enum tg_pattern pattern = tg_operation_pattern(first->kind);
    bool blocks = communication->posts[first - matching->endpoints.items].blocks;
    struct tg_otf2_match settled = {0, OTF2_COLLECTIVE_ROOT_NONE,
                                    match->count == tg_members_of(matching, first)->selected};
    for (uint32_t i = 0; i < match->count; i++) {
        const struct tg_endpoint *endpoint = tg_match_endpoint(matching, match, i);
        settled.bytes += (uint64_t)endpoint->bytes;
        settled.is_written &= is_whole(endpoint) && endpoint->communicator == first->communicator &&
                              tg_otf2_rank_within(communication, first, endpoint->rank) != TG_NONE &&
                              communication->posts[endpoint - matching->endpoints.items].blocks == blocks;
        /* On an intercommunicator, and in an import, only some members name the root. */
        if (endpoint->peer != TG_NONE && (pattern == TG_PATTERN_FROM_ROOT || pattern == TG_PATTERN_TO_ROOT)) {
            int64_t root = tg_otf2_rank_within(communication, first, endpoint->peer);
            settled.root = (uint32_t)root;
            settled.is_written &= root != TG_NONE;
        }
    }
    return settled;
}

bool tg_otf2_is_on_window(const struct tg_endpoint *endpoint)
{
    return tg_operation_class(endpoint->kind) == TG_CLASS_ONE_SIDED || endpoint->kind == TG_WIN_CREATE ||
           endpoint->kind == TG_WIN_FREE || endpoint->kind == TG_FENCE ||
           tg_is_epoch_signal(endpoint->kind, endpoint->tag);
}

static void number_communicators(struct tg_otf2_communication *communication)
{
    const struct tg_matching *matching = communication->matching;
    communication->communicators =
        tg_allocate(matching->communicators.count, sizeof *communication->communicators);
    struct uses {
        bool any, as_window, as_file;
    } *uses = tg_allocate(matching->communicators.count, sizeof *uses);
    for (size_t i = 0; i < matching->endpoints.count; i++) {
        const struct tg_endpoint *endpoint = &matching->endpoints.items[i];
        struct tg_otf2_communicator *communicator = &communication->communicators[endpoint->communicator];
        bool is_written = tg_otf2_is_written(communication, endpoint);
        enum tg_operation_class class = tg_operation_class(endpoint->kind);
        uses[endpoint->communicator].any |= is_written && class != TG_CLASS_MANAGEMENT;
        uses[endpoint->communicator].as_window |= tg_otf2_is_on_window(endpoint);
        uses[endpoint->communicator].as_file |= tg_is_io(endpoint->kind);
        communicator->is_created |=
            is_written && (endpoint->kind == TG_WIN_CREATE || endpoint->kind == TG_IO_OPEN);
        communicator->is_freed |=
            is_written && (endpoint->kind == TG_WIN_FREE || endpoint->kind == TG_IO_CLOSE);
        /* A receive that never completed was cancelled, or took no message within the selection. */
        bool counts = class == TG_CLASS_MESSAGE
                          ? !tg_otf2_is_on_window(endpoint) &&
                                (endpoint->kind == TG_SEND || endpoint->left != TG_UNSEEN)
                          : class == TG_CLASS_COLLECTIVE && !tg_is_io(endpoint->kind);
        if (counts && !is_written)
            communication->left_out++;
    }
    uint32_t communicators = 0, windows = 0, files = 0;
    for (size_t i = 0; i < matching->communicators.count; i++) {
        struct tg_otf2_communicator *communicator = &communication->communicators[i];
        communicator->number =
            uses[i].any || uses[i].as_window || uses[i].as_file ? communicators++ : OTF2_UNDEFINED_COMM;
        communicator->window = uses[i].as_window ? windows++ : OTF2_UNDEFINED_RMA_WIN;
        communicator->file = uses[i].as_file ? files++ : OTF2_UNDEFINED_IO_HANDLE;
    }
    free(uses);
}

void tg_otf2_settle(struct tg_otf2_communication *communication)
{
    const struct tg_matching *matching = communication->matching;
    number_members(communication);
    communication->matches = tg_allocate(matching->matches.count, sizeof *communication->matches);
    for (size_t i = 0; i < matching->matches.count; i++) {
        const struct tg_match *match = &matching->matches.items[i];
        if (tg_match_endpoint(matching, match, 0)->kind == TG_SEND)
            communication->matches[i].is_written = can_write_message(communication, match);
        else
            communication->matches[i] = settle_collective(communication, match);
    }
    number_communicators(communication);
}

void tg_otf2_communication_free(struct tg_otf2_communication *communication)
{
    free(communication->ranks.items);
    free(communication->archive_ranks);
    free(communication->posts);
    free(communication->matches);
    free(communication->communicators);
    tg_map_free(&communication->ranks_within);
}
