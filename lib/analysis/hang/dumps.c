#include "analysis/hang/dumps.h"

#include <string.h>

bool tg_is_dumped_message(const struct tg_dumped_call *call)
{
    return tg_operation_pattern(call->kind) == TG_PATTERN_MESSAGE;
}

bool tg_is_default_group(const struct tg_dumped_group *group)
{
    return strcmp(group->name, "0") == 0;
}

bool tg_needs_all_members(const struct tg_dumped_call *call)
{
    return call->kind == TG_BARRIER ||
           (call->elements > 0 &&
            (call->kind == TG_ALL_REDUCE || call->kind == TG_ALL_GATHER || call->kind == TG_REDUCE_SCATTER));
}

bool tg_calls_agree(const struct tg_dumped_call *a, const struct tg_dumped_call *b)
{
    if (a->kind != b->kind || (a->kind == TG_OTHER_COLLECTIVE && a->name != b->name))
        return false;
    return a->elements == TG_NONE || b->elements == TG_NONE ||
           (a->elements == b->elements && a->type == b->type);
}

const struct tg_dumped_call *tg_call_at(const struct tg_dumped_member *membership, int64_t sequence)
{
    for (size_t i = 0; membership && i < membership->calls.count; i++)
        if (membership->calls.items[i].sequence == sequence)
            return &membership->calls.items[i];
    return NULL;
}

int tg_compare_channels(const void *a, const void *b)
{
    const struct tg_dumped_channel *first = a, *second = b;
    return first->peer != second->peer ? TG_COMPARE(first->peer, second->peer)
                                       : TG_COMPARE(first->kind, second->kind);
}

const struct tg_dumped_channel *tg_channel_to(const struct tg_dumped_member *membership, int peer,
                                              uint8_t kind)
{
    if (!membership || membership->channels.count == 0)
        return NULL;
    struct tg_dumped_channel key = {peer, kind};
    return bsearch(&key, membership->channels.items, membership->channels.count, sizeof key,
                   tg_compare_channels);
}

static int compare_with_membership(const void *rank, const void *item)
{
    return TG_COMPARE(*(const int *)rank, (*(struct tg_dumped_member *const *)item)->rank);
}

const struct tg_dumped_member *tg_membership_of(const struct tg_dumped_group *group, int rank)
{
    if (group->memberships.count == 0)
        return NULL;
    struct tg_dumped_member **found = bsearch(&rank, group->memberships.items, group->memberships.count,
                                              sizeof *found, compare_with_membership);
    return found ? *found : NULL;
}

void tg_dumped_rank_free(struct tg_dumped_rank *rank)
{
    for (size_t i = 0; i < rank->memberships.count; i++) {
        free(rank->memberships.items[i].calls.items);
        free(rank->memberships.items[i].channels.items);
    }
    free(rank->memberships.items);
    free(rank->loose_statuses.items);
}

void tg_dumps_free(struct tg_dumps *dumps)
{
    if (!dumps)
        return;
    for (size_t i = 0; i < dumps->ranks.count; i++)
        tg_dumped_rank_free(&dumps->ranks.items[i]);
    for (size_t i = 0; i < dumps->groups.count; i++) {
        struct tg_dumped_group *group = dumps->groups.items[i];
        free(group->listed.items);
        free(group->members.items);
        free(group->memberships.items);
        free(group);
    }
    free(dumps->ranks.items);
    free(dumps->groups.items);
    tg_names_free(&dumps->names);
    free(dumps);
}
