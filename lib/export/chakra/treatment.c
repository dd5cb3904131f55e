#include "export/chakra/treatment.h"

int tg_chakra_peer_of(const struct tg_matching *matching, const struct tg_endpoint *endpoint)
{
    return endpoint->match == TG_NO_MATCH
               ? endpoint->peer
               : tg_match_endpoint(matching, &matching->matches.items[endpoint->match],
                                   endpoint->kind == TG_SEND ? 1 : 0)
                     ->rank;
}

bool tg_chakra_only_meets(enum tg_operation_kind kind)
{
    return kind == TG_COMM_CREATE || kind == TG_WIN_CREATE || kind == TG_WIN_FREE || kind == TG_FENCE ||
           (tg_is_io(kind) && tg_has_counterpart(kind));
}

static bool is_shared(const struct tg_matching *matching, const struct tg_endpoint *endpoint)
{
    return endpoint->match != TG_NO_MATCH && matching->matches.items[endpoint->match].count > 1;
}

static bool can_communicate(const struct tg_export *export, const struct tg_endpoint *endpoint)
{
    bool is_message = tg_operation_pattern(endpoint->kind) == TG_PATTERN_MESSAGE;
    if (export->faithful)
        return !is_message || (tg_chakra_peer_of(export->matching, endpoint) != TG_NONE &&
                               (endpoint->kind == TG_SEND || endpoint->left != TG_UNSEEN));
    return is_shared(export->matching, endpoint) &&
           (!is_message || tg_chakra_peer_of(export->matching, endpoint) != endpoint->rank);
}

enum tg_chakra_treatment tg_chakra_treatment_of(const struct tg_export *export,
                                                const struct tg_endpoint *endpoint)
{
    /* The signal that MPI_Win_start waits for is received only where the epoch ends, which is too late. */
    if (endpoint->kind == TG_PROBE)
        return tg_is_epoch_signal(endpoint->kind, endpoint->tag) ? TG_BECOMES_COMPUTE : TG_BECOMES_NOTHING;
    if (!tg_has_counterpart(endpoint->kind))
        return TG_BECOMES_COMPUTE;
    if (tg_operation_class(endpoint->kind) == TG_CLASS_MANAGEMENT)
        return endpoint->kind == TG_COMM_CREATE && is_shared(export->matching, endpoint)
                   ? TG_BECOMES_COMMUNICATION
                   : TG_BECOMES_NOTHING;
    return can_communicate(export, endpoint) ? TG_BECOMES_COMMUNICATION : TG_BECOMES_COMPUTE;
}
