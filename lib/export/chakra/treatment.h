/* Decides what each endpoint becomes in a Chakra file. ASTRA-sim hangs on communication whose other end is
 * missing, so only some endpoints can become communication nodes. */
#ifndef TG_EXPORT_CHAKRA_TREATMENT_H
#define TG_EXPORT_CHAKRA_TREATMENT_H

#include "export/export.h"

enum tg_chakra_treatment {
    TG_BECOMES_NOTHING, /* It holds up no work and moves no data, and gets no node. */
    TG_BECOMES_COMMUNICATION,
    TG_BECOMES_COMPUTE, /* The simulator cannot run it, so its recorded time becomes a compute node. */
};

enum tg_chakra_treatment tg_chakra_treatment_of(const struct tg_export *export,
                                                const struct tg_endpoint *endpoint);

/* Says whether Chakra has nothing like this collective, so that a barrier stands for its wait. */
bool tg_chakra_only_meets(enum tg_operation_kind kind);

/* Returns the rank at the other end of a message, or TG_NONE. */
int tg_chakra_peer_of(const struct tg_matching *matching, const struct tg_endpoint *endpoint);

#endif
