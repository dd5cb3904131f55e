#include "import/groups.h"

#include <string.h>

#include "core/text.h"
#include "import/text.h"
#include "store/schema.h"

int64_t tg_group_count(const struct tg_group *group)
{
    int64_t count = 0;
    for (size_t i = 0; i < group->rank_ranges.count; i++)
        count += group->rank_ranges.items[i].count;
    return count;
}

static int32_t last_of(const struct tg_rank_range *range)
{
    return range->first + range->stride * (range->count - 1);
}

static void add_member(struct tg_group *group, int32_t rank)
{
    struct tg_rank_range *range = group->rank_ranges.count ? &TG_LAST(group->rank_ranges) : NULL;
    if (range && range->count == 1 && rank != range->first)
        range->stride = rank - range->first;
    if (range && rank == last_of(range) + range->stride)
        range->count++;
    else
        TG_APPEND(group->rank_ranges, (struct tg_rank_range){rank, 1, 1});
}

/* Continues the last rank range as far as this rank. Returns false if its stride does not lead there. */
static bool extend_to(struct tg_group *group, int64_t rank)
{
    struct tg_rank_range *range = &TG_LAST(group->rank_ranges);
    int64_t distance = rank - last_of(range);
    if (distance % range->stride != 0 || distance / range->stride <= 0)
        return false;
    range->count += (int32_t)(distance / range->stride);
    return true;
}

static bool parse_members(struct tg_group *group, const char *list)
{
    for (const char *at = list; *(at += strspn(at, "[], \""));) {
        bool is_elided = strncmp(at, "...", 3) == 0, has_dash = *at == '-';
        int64_t rank;
        at += is_elided || has_dash ? strspn(at, "-., ") : 0;
        if (!tg_take_number(&at, TG_MAX_RANKS - 1, &rank) ||
            ((is_elided || has_dash) && !group->rank_ranges.count))
            return false;
        int32_t before = group->rank_ranges.count ? last_of(&TG_LAST(group->rank_ranges)) : 0;
        if (is_elided && (group->rank_ranges.count > 1 || !extend_to(group, rank)))
            return false;
        if (has_dash && rank > before)
            TG_APPEND(group->rank_ranges, (struct tg_rank_range){before + 1, 1, (int32_t)rank - before});
        else if (!is_elided)
            add_member(group, (int32_t)rank);
    }
    int64_t count = tg_group_count(group);
    return count <= TG_MAX_RANKS && (!strstr(list, "...") || group->size <= 0 || count == group->size);
}

void tg_group_parse_members(struct tg_group *group, const char *list)
{
    group->rank_ranges.count = 0;
    if (!parse_members(group, list))
        group->rank_ranges.count = 0;
}

/* Groups that one call splits off share a name, so their members are part of their identity. */
static uint64_t identity(const struct tg_group *group)
{
    return group->is_exported ? group->id
                              : tg_hash_bytes(group->id, group->rank_ranges.items,
                                              group->rank_ranges.count * sizeof *group->rank_ranges.items);
}

uint32_t tg_rank_trace_add_group(struct tg_rank_trace *rank_trace, struct tg_group group)
{
    uint64_t *index_plus_one = tg_map_add(&rank_trace->group_index, identity(&group));
    if (*index_plus_one == 0)
        *index_plus_one = TG_APPEND(rank_trace->groups, group) + 1;
    else
        free(group.rank_ranges.items);
    return (uint32_t)*index_plus_one - 1;
}

uint32_t tg_unnamed_group(struct tg_rank_trace *rank_trace)
{
    return tg_rank_trace_add_group(rank_trace, (struct tg_group){.id = tg_text_key("no group is named"),
                                                                 .size = TG_NONE,
                                                                 .library = TG_LIBRARY_UNKNOWN,
                                                                 .may_be_world = true});
}

static void move_group(struct tg_group *group, struct tg_rank_range ranks)
{
    group->id = tg_hash_mix(group->id, (uint64_t)ranks.first);
    for (size_t i = 0; i < group->rank_ranges.count; i++)
        group->rank_ranges.items[i].first += ranks.first;
    if (group->rank_ranges.count == 0 && group->may_be_world &&
        (group->size <= 0 || group->size == ranks.count))
        TG_APPEND(group->rank_ranges, ranks);
    group->may_be_world = false;
}

void tg_move_into_job(struct tg_rank_trace *rank_trace, struct tg_rank_range ranks)
{
    rank_trace->rank += ranks.first;
    for (size_t i = 0; i < rank_trace->groups.count; i++)
        if (!tg_group_is_unnamed(&rank_trace->groups.items[i]))
            move_group(&rank_trace->groups.items[i], ranks);
    for (size_t i = 0; i < rank_trace->operations.count; i++) {
        struct tg_file_operation *operation = &rank_trace->operations.items[i];
        if (!operation->peer_is_comm_rank && operation->peer != TG_NONE)
            operation->peer = operation->peer < ranks.count ? operation->peer + ranks.first : TG_NONE;
    }
}

static int32_t member_at(const struct tg_group *group, int64_t comm_rank)
{
    for (size_t i = 0; comm_rank >= 0 && i < group->rank_ranges.count;
         comm_rank -= group->rank_ranges.items[i++].count)
        if (comm_rank < group->rank_ranges.items[i].count)
            return group->rank_ranges.items[i].first +
                   group->rank_ranges.items[i].stride * (int32_t)comm_rank;
    return TG_NONE;
}

static bool has_member(const struct tg_group *group, int64_t rank)
{
    for (size_t i = 0; i < group->rank_ranges.count; i++) {
        const struct tg_rank_range *range = &group->rank_ranges.items[i];
        int64_t comm_rank = (rank - range->first) / range->stride;
        if ((rank - range->first) % range->stride == 0 && comm_rank >= 0 && comm_rank < range->count)
            return true;
    }
    return false;
}

static void widen_world(struct tg_job *job, const struct tg_rank_trace *rank_trace)
{
    for (size_t i = 0; i < rank_trace->groups.count; i++) {
        const struct tg_group *group = &rank_trace->groups.items[i];
        job->world_size = TG_MAX(job->world_size, group->size <= TG_MAX_RANKS ? group->size : 0);
        for (size_t k = 0; k < group->rank_ranges.count; k++)
            job->world_size =
                TG_MAX(job->world_size,
                       TG_MAX(group->rank_ranges.items[k].first, last_of(&group->rank_ranges.items[k])) + 1);
    }
}

/* A group whose members no file lists consists of the ranks that use it. */
struct user {
    uint32_t group, place_plus_one;
    int32_t rank;
};

static int compare_users(const void *left, const void *right)
{
    const struct user *a = left, *b = right;
    return a->group != b->group ? TG_COMPARE(a->group, b->group) : TG_COMPARE(a->rank, b->rank);
}

static int by_place(const void *left, const void *right)
{
    const struct user *a = left, *b = right;
    return a->place_plus_one != b->place_plus_one ? TG_COMPARE(a->place_plus_one, b->place_plus_one)
                                                  : TG_COMPARE(a->rank, b->rank);
}

/* The users are of one group, and sorted by rank. That is the members' order too, unless each states its
 * place. */
static void add_users(struct tg_group *group, struct user *users, size_t count)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (kept == 0 || users[i].rank != users[kept - 1].rank)
            users[kept++] = users[i];
        users[kept - 1].place_plus_one = TG_MAX(users[kept - 1].place_plus_one, users[i].place_plus_one);
    }
    bool have_places = true;
    for (size_t i = 0; i < kept; i++)
        have_places &= users[i].place_plus_one != 0;
    if (have_places)
        tg_sort(users, kept, sizeof *users, by_place);
    for (size_t i = 0; i < kept; i++)
        add_member(group, users[i].rank);
    group->is_of_users = true;
    group->order_is_assumed = !have_places;
}

struct merger {
    struct tg_job *job;
    struct tg_map index;
    TG_ARRAY(struct user) users; /* of the groups whose members are unknown */
};

static uint32_t merge_group(struct merger *merger, struct tg_group group, int64_t rank)
{
    struct tg_job *job = merger->job;
    if (!has_member(&group, rank))
        group.rank_ranges.count = 0;
    if (group.rank_ranges.count == 0 && group.may_be_world &&
        (group.size <= 0 || group.size == job->world_size))
        TG_APPEND(group.rank_ranges, (struct tg_rank_range){0, 1, (int32_t)job->world_size});
    if (group.rank_ranges.count == 0 && group.size == 1)
        add_member(&group, (int32_t)rank);
    group.id = identity(&group);
    uint64_t *index_plus_one = tg_map_add(&merger->index, group.id);
    if (*index_plus_one == 0)
        *index_plus_one = TG_APPEND(job->groups, group) + 1;
    else
        free(group.rank_ranges.items);
    uint32_t index = (uint32_t)*index_plus_one - 1;
    job->groups.items[index].is_assumed |= group.is_assumed;
    if (job->groups.items[index].rank_ranges.count == 0)
        TG_APPEND(merger->users, (struct user){index, group.place_plus_one, (int32_t)rank});
    return index;
}

/* A title that contradicts its rank's position in the group shows that the group's titles count in pairs. */
static void check_titles(struct tg_job *job, const struct tg_rank_trace *rank_trace)
{
    for (size_t i = 0; i < rank_trace->operations.count; i++) {
        const struct tg_file_operation *operation = &rank_trace->operations.items[i];
        struct tg_group *group = &job->groups.items[operation->group];
        group->titles_count_in_pairs |= operation->comm_rank_in_title != TG_NONE &&
                                        member_at(group, operation->comm_rank_in_title) != rank_trace->rank;
    }
}

static void resolve_operation(const struct tg_job *job, const struct tg_rank_trace *rank_trace,
                              bool has_all_ranks, struct tg_file_operation *operation)
{
    int64_t rank = rank_trace->rank;
    const struct tg_group *group = &job->groups.items[operation->group];
    int64_t count = tg_group_count(group);
    bool is_whole = group->size > 0 ? group->size == count : has_all_ranks || !group->is_of_users;
    if (operation->sizing == TG_SIZE_FOR_EACH_MEMBER &&
        __builtin_mul_overflow(operation->bytes, TG_MAX(count, group->size), &operation->bytes))
        operation->bytes = 0;
    if (group->titles_count_in_pairs && operation->comm_rank_in_title != TG_NONE &&
        operation->comm_rank_in_title + (int64_t)operation->peer == 1)
        operation->peer = TG_NONE;
    if (operation->peer_is_comm_rank)
        operation->peer = is_whole && !(group->order_is_assumed && rank_trace->is_guessed)
                              ? member_at(group, operation->peer)
                              : TG_NONE;
    if (operation->peer < 0 || operation->peer >= job->world_size)
        operation->peer = TG_NONE;
    /* In a group of two, a message can only be for the other member. */
    if (operation->peer == TG_NONE && tg_operation_pattern(operation->kind) == TG_PATTERN_MESSAGE &&
        !group->is_exported && !tg_group_is_unnamed(group) && is_whole && count == 2)
        operation->peer = member_at(group, member_at(group, 0) == rank ? 1 : 0);
}

void tg_merge_groups(struct tg_job *job)
{
    struct merger merger = {job};
    struct tg_rank_trace *first = job->rank_traces.items, *end = first + job->rank_traces.count;
    struct tg_map ranks = {0};
    for (struct tg_rank_trace *rank_trace = first; rank_trace < end; rank_trace++) {
        widen_world(job, rank_trace);
        tg_map_add(&ranks, (uint64_t)rank_trace->rank);
    }
    for (struct tg_rank_trace *rank_trace = first; rank_trace < end; rank_trace++) {
        uint32_t *merged = tg_allocate(rank_trace->groups.count, sizeof *merged);
        for (size_t i = 0; i < rank_trace->groups.count; i++)
            merged[i] = merge_group(&merger, rank_trace->groups.items[i], rank_trace->rank);
        for (size_t i = 0; i < rank_trace->operations.count; i++)
            rank_trace->operations.items[i].group = merged[rank_trace->operations.items[i].group];
        rank_trace->groups.count = 0;
        free(merged);
    }
    TG_SORT(merger.users, compare_users);
    struct user *users = merger.users.items;
    for (size_t from = 0, to = 0; from < merger.users.count; from = to) {
        while (to < merger.users.count && users[to].group == users[from].group)
            to++;
        add_users(&job->groups.items[users[from].group], users + from, to - from);
    }
    for (struct tg_rank_trace *rank_trace = first; rank_trace < end; rank_trace++)
        check_titles(job, rank_trace);
    for (struct tg_rank_trace *rank_trace = first; rank_trace < end; rank_trace++)
        for (size_t i = 0; i < rank_trace->operations.count; i++)
            resolve_operation(job, rank_trace, ranks.count == (size_t)job->world_size,
                              &rank_trace->operations.items[i]);
    tg_map_free(&ranks);
    tg_map_free(&merger.index);
    free(merger.users.items);
}
