/* Puts the process groups together from the dumps of their members. */
#ifndef TG_IMPORT_FLIGHT_RECORDER_GROUPS_H
#define TG_IMPORT_FLIGHT_RECORDER_GROUPS_H

#include "analysis/hang/dumps.h"

enum {
    TG_MAX_DUMPED_RANKS = 1 << 20,
};

/* The caller sets `dumps`, zeroes the rest, and frees the map. */
struct tg_group_table {
    struct tg_dumps *dumps;
    struct tg_map by_key;
};

/* Returns the group, which is added if it is new. `ranks` is a text such as "[0, 2]", and is empty if the
 * members are unknown. Returns NULL if it is no such text. */
struct tg_dumped_group *tg_find_dumped_group(struct tg_group_table *table, const char *name,
                                             const char *description, const char *ranks);

/* Makes the job at least this large. */
void tg_add_dumped_ranks(struct tg_dumps *dumps, size_t count);

/* Links the groups to their memberships, and fills in what only all members together can tell. */
void tg_complete_dumped_groups(struct tg_dumps *dumps);

#endif
