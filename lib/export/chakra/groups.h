/* The groups of ranks that collective nodes name. They hold only selected ranks: one that waited for any
 * other would wait for ever. */
#ifndef TG_EXPORT_CHAKRA_GROUPS_H
#define TG_EXPORT_CHAKRA_GROUPS_H

#include "export/export.h"
#include "export/folder.h"

struct tg_chakra_group {
    TG_ARRAY(int) ranks;
};

struct tg_chakra_groups {
    TG_ARRAY(struct tg_chakra_group) all; /* group 1 first: all ranks */
    uint32_t *number_of_membership;
};

struct tg_chakra_groups tg_chakra_find_groups(const struct tg_export *export);

/* For a collective whose role is communication. */
uint32_t tg_chakra_group_of(const struct tg_chakra_groups *groups, const struct tg_matching *matching,
                            const struct tg_endpoint *endpoint);

/* comm_groups.json. False on failure, with a message. */
bool tg_chakra_write_groups(const struct tg_chakra_groups *groups, const struct tg_folder *folder);

void tg_chakra_groups_free(struct tg_chakra_groups *groups);

#endif
