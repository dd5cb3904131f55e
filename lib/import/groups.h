/* Process groups and their members.
 *
 * A file names a group, and may list its members. Each rank trace keeps the groups that its file shows, and
 * tg_merge_groups makes the job's groups of them. A group owns the rank ranges of its members. */
#ifndef TG_IMPORT_GROUPS_H
#define TG_IMPORT_GROUPS_H

#include "import/rank_trace.h"

/* Reads a list such as "[0, 1, 2]", one that Kineto has shortened to "[0, 1, ..., 127]", or an export's
 * "0-3,8". The group's rank ranges stay empty if the list does not determine all members. */
void tg_group_parse_members(struct tg_group *group, const char *list);

int64_t tg_group_count(const struct tg_group *group);

/* Returns the index of the rank trace's group with this id and these members, which is added if it is new.
 * The rank trace takes over the rank ranges. */
uint32_t tg_rank_trace_add_group(struct tg_rank_trace *rank_trace, struct tg_group group);

/* Returns the group of calls that name none, and that need not involve the whole job. */
uint32_t tg_unnamed_group(struct tg_rank_trace *rank_trace);

/* Renumbers the rank, the groups and the peers of a rank trace whose own job is these ranks of a larger one.
 */
void tg_move_into_job(struct tg_rank_trace *rank_trace, struct tg_rank_range ranks);

/* Makes the job's groups from those of its rank traces, finds the members that no file listed, and turns
 * peers into ranks of the job. It may raise the job's world size. */
void tg_merge_groups(struct tg_job *job);

#endif
