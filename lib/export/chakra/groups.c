#include "export/chakra/groups.h"

#include <stdio.h>

#include "export/chakra/treatment.h"
#include "export/output/json.h"

/* Returns the number of the group of the selected ones among these ranks. NULL stands for ranks 0 to count
 * - 1. */
static uint32_t add_group(struct tg_chakra_groups *groups, struct tg_map *number_of_ranks,
                          const struct tg_export *export, const int *ranks, size_t count)
{
    struct tg_chakra_group group = {0};
    for (size_t i = 0; i < count; i++) {
        int rank = ranks ? ranks[i] : (int)i;
        if (rank != TG_NONE && tg_selects_rank(export->trace, export->selection, rank))
            TG_APPEND(group.ranks, rank);
    }
    TG_SORT(group.ranks, tg_compare_int);
    uint64_t *number =
        tg_map_add(number_of_ranks, tg_hash_bytes(0, group.ranks.items, group.ranks.count * sizeof(int)));
    if (*number == 0)
        *number = TG_APPEND(groups->all, group) + 1;
    else
        free(group.ranks.items);
    return (uint32_t)*number;
}

struct tg_chakra_groups tg_chakra_find_groups(const struct tg_export *export)
{
    const struct tg_matching *matching = export->matching;
    struct tg_chakra_groups groups = {.number_of_membership =
                                          tg_allocate(matching->memberships.count, sizeof(uint32_t))};
    struct tg_map number_of_ranks = {0};
    add_group(&groups, &number_of_ranks, export, NULL, (size_t) export->trace->world_size);
    for (size_t i = 0; i < matching->endpoints.count; i++) {
        const struct tg_endpoint *endpoint = &matching->endpoints.items[i];
        const struct tg_membership *members = tg_members_of(matching, endpoint);
        uint32_t *number = &groups.number_of_membership[members - matching->memberships.items];
        if (*number || tg_operation_pattern(endpoint->kind) == TG_PATTERN_MESSAGE ||
            tg_chakra_treatment_of(export, endpoint) != TG_BECOMES_COMMUNICATION)
            continue;
        /* Where no member is known, the whole job stands in. */
        *number = members->selected == 0 ? 1
                                         : add_group(&groups, &number_of_ranks, export, members->ranks.items,
                                                     members->ranks.count);
    }
    tg_map_free(&number_of_ranks);
    return groups;
}

uint32_t tg_chakra_group_of(const struct tg_chakra_groups *groups, const struct tg_matching *matching,
                            const struct tg_endpoint *endpoint)
{
    return groups->number_of_membership[tg_members_of(matching, endpoint) - matching->memberships.items];
}

bool tg_chakra_write_groups(const struct tg_chakra_groups *groups, const struct tg_folder *folder)
{
    struct tg_json json = {tg_folder_create(folder, "comm_groups.json")};
    if (!json.output)
        return false;
    tg_json_open(&json, NULL, '{');
    for (size_t i = 0; i < groups->all.count; i++) {
        char name[24];
        snprintf(name, sizeof name, "%zu", i + 1);
        tg_json_new_line(&json);
        tg_json_open(&json, name, '[');
        for (size_t k = 0; k < groups->all.items[i].ranks.count; k++)
            tg_json_integer(&json, NULL, groups->all.items[i].ranks.items[k]);
        tg_json_close(&json, ']');
    }
    tg_output_text(json.output, "\n}\n");
    return tg_output_close(json.output, true);
}

void tg_chakra_groups_free(struct tg_chakra_groups *groups)
{
    for (size_t i = 0; i < groups->all.count; i++)
        free(groups->all.items[i].ranks.items);
    free(groups->all.items);
    free(groups->number_of_membership);
}
