#include "analysis/waits.h"

static void add_wait(struct tg_waits *waits, const struct tg_side *waiter, const struct tg_side *late)
{
    if (!waiter || !late || waiter->left == TG_UNSEEN || late->posted <= waiter->entered ||
        late->rank == waiter->rank)
        return;
    TG_APPEND(*waits, (struct tg_wait){waiter->entered, TG_MIN(late->posted, waiter->left),
                                       waiter->waiting_thread, waiter, late});
}

static const struct tg_side *later(const struct tg_side *a, const struct tg_side *b)
{
    return !a || (b && b->posted > a->posted) ? b : a;
}

static void add_message_waits(const struct tg_matching *matching, const struct tg_match *match,
                              struct tg_waits *waits)
{
    const struct tg_side *send = tg_match_side(matching, match, 0),
                         *receive = tg_match_side(matching, match, 1);
    add_wait(waits, receive, send);
    /* A send that ended before the receive began was buffered, and waited for nobody. */
    if (receive->posted < send->left)
        add_wait(waits, send, receive);
}

static void add_prefix_waits(const struct tg_matching *matching, const struct tg_match *match,
                             struct tg_waits *waits)
{
    const struct tg_membership *members = tg_members_of(matching, tg_match_side(matching, match, 0));
    const struct tg_side *latest = NULL;
    for (size_t i = 0; i < members->ranks.count; i++) {
        const struct tg_side *side = tg_match_side_of(matching, match, members->ranks.items[i]);
        add_wait(waits, side, latest);
        latest = later(latest, side);
    }
}

static void add_collective_waits(const struct tg_matching *matching, const struct tg_match *match,
                                 enum tg_pattern pattern, struct tg_waits *waits)
{
    const struct tg_side *latest = NULL, *root = NULL;
    for (uint32_t i = 0; i < match->count; i++) {
        const struct tg_side *side = tg_match_side(matching, match, i);
        latest = later(latest, side);
        root = side->peer == side->rank ? side : root;
    }
    for (uint32_t i = 0; i < match->count; i++) {
        const struct tg_side *side = tg_match_side(matching, match, i);
        if (pattern == TG_PATTERN_FROM_ROOT)
            add_wait(waits, side, root);
        else if (pattern == TG_PATTERN_ALL || side == root)
            add_wait(waits, side, latest);
    }
}

static int by_thread_and_time(const void *left, const void *right)
{
    const struct tg_wait *a = left, *b = right;
    return a->thread != b->thread ? TG_ORDER(a->thread, b->thread)
           : a->begin != b->begin ? TG_ORDER(a->begin, b->begin)
                                  : TG_ORDER(b->end, a->end);
}

void tg_find_waits(const struct tg_matching *matching, struct tg_waits *waits)
{
    for (size_t i = 0; i < matching->matches.count; i++) {
        const struct tg_match *match = &matching->matches.items[i];
        enum tg_pattern pattern = tg_operation_pattern(tg_match_side(matching, match, 0)->kind);
        if (pattern == TG_PATTERN_MESSAGE)
            add_message_waits(matching, match, waits);
        else if (pattern == TG_PATTERN_PREFIX)
            add_prefix_waits(matching, match, waits);
        else if (pattern != TG_PATTERN_UNKNOWN)
            add_collective_waits(matching, match, pattern, waits);
    }
    for (size_t i = 0; i < matching->sides.count; i++) {
        const struct tg_side *side = &matching->sides.items[i];
        if (side->kind == TG_PROBE && side->match != TG_NO_MATCH)
            add_wait(waits, side, tg_match_side(matching, &matching->matches.items[side->match], 0));
    }

    TG_SORT(*waits, by_thread_and_time);
    size_t kept = 0;
    for (size_t i = 0; i < waits->count; i++) {
        struct tg_wait wait = waits->items[i];
        if (kept == 0 || wait.thread != waits->items[kept - 1].thread ||
            wait.begin >= waits->items[kept - 1].end)
            waits->items[kept++] = wait;
    }
    waits->count = kept;
}

size_t tg_first_wait_after(const struct tg_waits *waits, uint32_t thread, int64_t time)
{
    size_t low = 0, high = waits->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        const struct tg_wait *wait = &waits->items[middle];
        if (wait->thread < thread || (wait->thread == thread && wait->end <= time))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
