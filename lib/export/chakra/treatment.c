#include "export/chakra/treatment.h"

int tg_chakra_peer_of(const struct tg_matching *matching, const struct tg_endpoint *endpoint)
{
    return endpoint->match == TG_NO_MATCH
               ? endpoint->peer
               : tg_match_endpoint(matching, &matching->matches.items[endpoint->match],
                                   endpoint->kind == TG_SEND ? 1 : 0)
                     ->rank;
}

static bool can_communicate(const struct tg_export *export, const struct tg_endpoint *endpoint)
{
    bool is_message = tg_operation_pattern(endpoint->kind) == TG_PATTERN_MESSAGE;
    if (export->faithful)
        return !is_message || (tg_chakra_peer_of(export->matching, endpoint) != TG_NONE &&
                               (endpoint->kind == TG_SEND || endpoint->left != TG_UNSEEN));
    if (endpoint->match == TG_NO_MATCH)
        return false;
    return is_message ? tg_chakra_peer_of(export->matching, endpoint) != endpoint->rank
                      : export->matching->matches.items[endpoint->match].count > 1;
}

enum tg_chakra_treatment tg_chakra_treatment_of(const struct tg_export *export,
                                                const struct tg_endpoint *endpoint)
{
    enum tg_operation_class class = tg_operation_class(endpoint->kind);
    if (class == TG_CLASS_PROBE || class == TG_CLASS_MANAGEMENT)
        return TG_BECOMES_NOTHING;
    return can_communicate(export, endpoint) ? TG_BECOMES_COMMUNICATION : TG_BECOMES_COMPUTE;
}
