#include "analysis/monitor/routines.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "core/array.h"

enum {
    /* Two gaps are the same if they differ by no more than these periods, or than this part of either.
     * Without steps, a gap's two ends and the stall before it are each rounded to a period. */
    PERIODS_OF_SLACK = 3,
    PART_OF_SLACK = 10,
    MAX_MISSED = 4,
};

/* Two occasions are alike if neither is larger than the other by more than this factor. */
#define LIKENESS 3.0

static bool is_word_of_chore(const char *word, size_t length)
{
    static const char *const words[] = {"eval",     "evaluate",   "evaluation", "val",   "valid",
                                        "validate", "validation", "checkpoint", "ckpt",  "save",
                                        "dump",     "restart",    "snapshot",   "output"};
    for (size_t i = 0; i < TG_COUNT(words); i++)
        if (strncasecmp(word, words[i], length) == 0 && !words[i][length])
            return true;
    return false;
}

bool tg_is_chore(const char *name)
{
    for (const unsigned char *next = (const unsigned char *)name; *next;) {
        size_t length = 1;
        while (isalpha(*next) && isalpha(next[length]) &&
               !(islower(next[length - 1]) && isupper(next[length])))
            length++;
        if (length > 1 && is_word_of_chore((const char *)next, length))
            return true;
        next += length;
    }
    return false;
}

static bool is_like(const struct tg_routine *routine, struct tg_occasion occasion)
{
    return routine->count > 0 && routine->last.rank == occasion.rank &&
           occasion.size <= LIKENESS * routine->last.size && routine->last.size <= LIKENESS * occasion.size;
}

static struct tg_routine_gap gap_between(struct tg_occasion earlier, struct tg_occasion later)
{
    return (struct tg_routine_gap){later.period - earlier.period, later.time - earlier.time};
}

/* An occasion may have been too slight to be noticed, so a gap can be a few of the usual ones. */
static bool is_multiple(int64_t gap, int64_t usual, int64_t slack)
{
    int64_t count = usual > 0 ? (gap + usual / 2) / usual : 0;
    return count >= 1 && count <= MAX_MISSED + 1 &&
           llabs(gap - count * usual) <= (count == 1 ? TG_MAX(slack, usual / PART_OF_SLACK) : slack);
}

/* A program may count steps, or look at the clock. */
static bool is_same_gap(struct tg_routine_gap a, struct tg_routine_gap b)
{
    return is_multiple(b.periods, a.periods, PERIODS_OF_SLACK) || is_multiple(b.time, a.time, 0);
}

struct tg_routine *tg_routines_note(struct tg_routines *routines, struct tg_occasion occasion,
                                    const struct tg_occasion *origin)
{
    struct tg_routine *found = NULL, *oldest = routines->each;
    for (struct tg_routine *routine = routines->each; routine < routines->each + TG_COUNT(routines->each);
         routine++) {
        if (is_like(routine, occasion) &&
            (!found || is_same_gap(routine->gap, gap_between(routine->last, occasion))))
            found = routine;
        oldest = routine->last.time < oldest->last.time ? routine : oldest;
    }
    if (!found) {
        *oldest = (struct tg_routine){occasion, 1,
                                      origin ? gap_between(*origin, occasion) : (struct tg_routine_gap){0}};
        return oldest;
    }
    struct tg_routine_gap gap = gap_between(found->last, occasion);
    if (gap.periods <= TG_MAX(PERIODS_OF_SLACK, found->gap.periods / PART_OF_SLACK))
        return found;
    bool is_regular = is_same_gap(found->gap, gap);
    /* An occasion off the beat must not make the routine forget it, so it gets an entry of its own. */
    if (found->is_regular && !is_regular && gap.periods < found->gap.periods && oldest != found) {
        *oldest = (struct tg_routine){occasion, found->count + 1};
        return oldest;
    }
    if (is_regular && gap.periods > found->gap.periods * 3 / 2)
        gap = found->gap;
    *found = (struct tg_routine){occasion, found->count + 1, gap, is_regular, found->duration};
    return found;
}
