#include "analysis/verdict/lineup.h"

#include <string.h>

/* More ranks than this with one delay are one finding, and so are most of a job's. */
enum {
    MOST_APART = 4
};

static void dismiss(struct tg_suspect *suspect)
{
    tg_suspect_free(suspect);
    *suspect = (struct tg_suspect){0};
}

static bool is_dismissed(const struct tg_suspect *suspect)
{
    return suspect->ranks.count == 0;
}

static int by_scope_and_rank(const void *left, const void *right)
{
    const struct tg_suspect *a = left, *b = right;
    return a->scope != b->scope         ? TG_ORDER(a->scope, b->scope)
           : a->scope == TG_SCOPE_RANKS ? TG_ORDER(a->ranks.items[0], b->ranks.items[0])
                                        : 0;
}

static bool lasts(const struct tg_suspect *suspect)
{
    return suspect->rhythm != TG_ONE_OFF;
}

static bool is_within(const struct tg_suspect *part, const struct tg_suspect *sum)
{
    return !is_dismissed(part) && !tg_is_sum(part->subject) && lasts(part) == lasts(sum) &&
           (sum->subject == TG_BEFORE_WINDOW ? part != sum && tg_subject_class(part->subject) != TG_TRANSFER
                                             : tg_is_part_of(part->subject, sum->subject));
}

/* Of one rank's suspects. A slow GPU is one finding, however many kernels show it. On the host each range is
 * its own, and the sum, or lateness into the window, counts only for what they leave unexplained. */
static void drop_repeats(struct tg_suspect *first, struct tg_suspect *end)
{
    for (struct tg_suspect *sum = first; sum < end; sum++) {
        if (is_dismissed(sum) || (!tg_is_sum(sum->subject) && sum->subject != TG_BEFORE_WINDOW))
            continue;
        int64_t explained = 0;
        for (struct tg_suspect *part = first; part < end; part++)
            explained +=
                is_within(part, sum) || (sum->subject == TG_BEFORE_WINDOW && part->subject == TG_ALL_GPU_WORK)
                    ? part->total
                    : 0;
        bool yields = sum->subject != TG_ALL_GPU_WORK && 2 * explained >= sum->total;
        for (struct tg_suspect *part = first; !yields && tg_is_sum(sum->subject) && part < end; part++)
            if (is_within(part, sum))
                dismiss(part);
        if (yields)
            dismiss(sum);
    }
}

static int compare_periods(const void *a, const void *b)
{
    return TG_ORDER(*(const uint32_t *)a, *(const uint32_t *)b);
}

/* The delays are averaged. */
static void absorb(struct tg_suspect *group, struct tg_suspect *member)
{
    int64_t count = (int64_t)TG_APPEND(group->ranks, member->ranks.items[0]) + 1;
    group->delay += (member->delay - group->delay) / count;
    group->total += (member->total - group->total) / count;
    for (size_t i = 0; i < member->reliefs.count; i++)
        TG_APPEND(group->reliefs, member->reliefs.items[i]);
    for (size_t i = 0, known = group->periods.count; i < member->periods.count; i++)
        if (!bsearch(&member->periods.items[i], group->periods.items, known, sizeof(uint32_t),
                     compare_periods))
            TG_APPEND(group->periods, member->periods.items[i]);
    TG_SORT(group->periods, compare_periods);
    dismiss(member);
}

static bool is_alike(const struct tg_suspect *a, const struct tg_suspect *b)
{
    return !is_dismissed(b) && b->scope == TG_SCOPE_RANKS && b->ranks.count == 1 &&
           a->subject == b->subject && lasts(a) == lasts(b);
}

static bool share_a_host(const struct tg_trace *trace, int a, int b)
{
    return trace->ranks[a].note->host[0] &&
           strcmp(trace->ranks[a].note->host, trace->ranks[b].note->host) == 0;
}

static void group_by_host(struct tg_suspect *first, struct tg_suspect *end, const struct tg_trace *trace)
{
    int rank = first->ranks.items[0], on_host = 0, recorded = 0, slow = 0;
    for (int other = 0; other < trace->world_size; other++) {
        recorded += tg_trace_recorded(trace, other);
        on_host += tg_trace_recorded(trace, other) && share_a_host(trace, rank, other);
    }
    for (const struct tg_suspect *other = first; other < end; other++)
        slow += is_alike(first, other) && share_a_host(trace, rank, other->ranks.items[0]);
    if (slow < 2 || 4 * slow < 3 * on_host || on_host == recorded)
        return;
    for (struct tg_suspect *other = first + 1; other < end; other++)
        if (is_alike(first, other) && share_a_host(trace, rank, other->ranks.items[0]))
            absorb(first, other);
    first->scope = TG_SCOPE_HOST;
}

static void group_if_many(struct tg_suspect *first, struct tg_suspect *end, int world_size)
{
    size_t alike = 0;
    for (const struct tg_suspect *other = first; other < end; other++)
        alike += is_alike(first, other);
    for (struct tg_suspect *other = first + 1;
         (alike > MOST_APART || 2 * alike > (size_t)world_size) && other < end; other++)
        if (is_alike(first, other))
            absorb(first, other);
}

static int largest_first(const void *left, const void *right)
{
    const struct tg_suspect *a = left, *b = right;
    return is_dismissed(a) != is_dismissed(b) ? TG_ORDER(is_dismissed(a), is_dismissed(b))
                                              : TG_ORDER(b->total, a->total);
}

void tg_line_up(struct tg_suspects *suspects, const struct tg_trace *trace)
{
    if (suspects->count == 0)
        return;
    struct tg_suspect *all = suspects->items, *end = all + suspects->count;
    TG_SORT(*suspects, by_scope_and_rank);
    for (struct tg_suspect *first = all, *next = all; first < end; first = next) {
        while (next < end && by_scope_and_rank(first, next) == 0)
            next++;
        drop_repeats(first, next);
    }
    for (struct tg_suspect *suspect = all; suspect < end; suspect++)
        if (is_alike(suspect, suspect))
            group_by_host(suspect, end, trace);
    for (struct tg_suspect *suspect = all; suspect < end; suspect++)
        if (is_alike(suspect, suspect) && lasts(suspect))
            group_if_many(suspect, end, trace->world_size);
    TG_SORT(*suspects, largest_first);
    while (suspects->count > 0 && (suspects->count > TG_MOST_SUSPECTS || is_dismissed(&TG_LAST(*suspects))))
        tg_suspect_free(&suspects->items[--suspects->count]);
}
