/* Decides what each endpoint becomes in a Chakra file. ASTRA-sim hangs on communication whose other end is
 * missing, so only some endpoints can become communication nodes. */
#ifndef TG_EXPORT_CHAKRA_ROLES_H
#define TG_EXPORT_CHAKRA_ROLES_H

#include "export/export.h"

enum tg_chakra_role {
    TG_ROLE_NONE, /* It moves none of the program's data, and gets no node. */
    TG_ROLE_COMMUNICATION,
    TG_ROLE_COMPUTE, /* The simulator cannot run it, so its recorded time becomes a compute node. */
};

enum tg_chakra_role tg_chakra_role_of(const struct tg_export *export, const struct tg_endpoint *endpoint);

/* Returns the rank at the other end of a message, or TG_NONE. */
int tg_chakra_peer_of(const struct tg_matching *matching, const struct tg_endpoint *endpoint);

#endif
