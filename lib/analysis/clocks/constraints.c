#include "analysis/clocks/constraints.h"

enum tg_wait_certainty tg_wait_certainty(const struct tg_participation *participation)
{
    enum tg_operation_class class = tg_operation_class(participation->kind);
    if (class == TG_CLASS_MESSAGE ||
        tg_operation_synchronises(participation->kind, participation->library, participation->bytes))
        return TG_WAIT_GUARANTEED;
    switch (tg_operation_pattern(participation->kind)) {
    case TG_PATTERN_FROM_ROOT:
    case TG_PATTERN_TO_ROOT:
        return TG_WAIT_ROOTED;
    case TG_PATTERN_ALL:
        return TG_WAIT_UNEVEN;
    case TG_PATTERN_UNKNOWN:
        return class == TG_CLASS_COLLECTIVE ? TG_WAIT_UNEVEN : TG_WAIT_NEVER;
    default:
        return TG_WAIT_NEVER;
    }
}

static bool is_awaited(const struct tg_participation *participation)
{
    switch (tg_operation_pattern(participation->kind)) {
    case TG_PATTERN_MESSAGE:
        return participation->kind == TG_SEND;
    case TG_PATTERN_FROM_ROOT:
        return participation->is_root;
    default:
        return true;
    }
}

static bool waits(const struct tg_participation *participation)
{
    /* MPI need not wait where there is nothing to move. Elsewhere, 0 bytes mean that no size was recorded. */
    bool moves_data = participation->bytes > 0 || participation->library != TG_LIBRARY_MPI;
    switch (tg_operation_pattern(participation->kind)) {
    case TG_PATTERN_MESSAGE:
        return participation->kind == TG_RECEIVE;
    case TG_PATTERN_TO_ROOT:
        return participation->is_root && moves_data;
    default:
        return moves_data ||
               tg_operation_synchronises(participation->kind, participation->library, participation->bytes);
    }
}

void tg_constraints_add(struct tg_constraints *constraints, const struct tg_participation *participation,
                        struct tg_participant participant)
{
    if (!is_awaited(participation))
        participant.entered = TG_AWAITED_BY_NOBODY;
    if (!waits(participation))
        participant.left = TG_AWAITS_NOBODY;
    TG_APPEND(constraints->participants, participant);
}

void tg_constraints_close(struct tg_constraints *constraints)
{
    size_t first = constraints->ends.count ? TG_LAST(constraints->ends) : 0;
    if (constraints->participants.count - first > 1)
        TG_APPEND(constraints->ends, constraints->participants.count);
    else
        constraints->participants.count = first;
}

void tg_constraints_free(struct tg_constraints *constraints)
{
    free(constraints->participants.items);
    free(constraints->ends.items);
}
