/* Numbers the groups of ranks that collective nodes refer to. A group holds only selected ranks, because the
 * simulator would wait for ever for any other. */
#ifndef TG_EXPORT_CHAKRA_GROUPS_H
#define TG_EXPORT_CHAKRA_GROUPS_H

#include "export/export.h"
#include "export/folder.h"

struct tg_chakra_group {
    TG_ARRAY(int) ranks;
};

struct tg_chakra_groups {
    TG_ARRAY(struct tg_chakra_group) all; /* Groups are numbered from 1, and group 1 has all ranks. */
    uint32_t *number_of_membership;
};

struct tg_chakra_groups tg_chakra_find_groups(const struct tg_export *export);

/* Returns the group's number. The endpoint must be a collective's, and have TG_BECOMES_COMMUNICATION. */
uint32_t tg_chakra_group_of(const struct tg_chakra_groups *groups, const struct tg_matching *matching,
                            const struct tg_endpoint *endpoint);

/* Writes comm_groups.json. Returns false on failure, with a message. */
bool tg_chakra_write_groups(const struct tg_chakra_groups *groups, const struct tg_folder *folder);

void tg_chakra_groups_free(struct tg_chakra_groups *groups);

#endif
