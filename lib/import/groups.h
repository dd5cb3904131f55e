/* Process groups and their members. */
#ifndef TG_IMPORT_GROUPS_H
#define TG_IMPORT_GROUPS_H

#include "import/recording.h"

/* Reads "[0, 1, 2]", also where Kineto has cut it to "[0, 1, ..., 127]", or an export's "0-3,8". The group's
 * runs stay empty if the list does not say who all its members are. */
void tg_group_parse_members(struct tg_group *group, const char *list);

int64_t tg_group_count(const struct tg_group *group);

/* The index of the recording's group that has this one's id and members. It takes the runs. */
uint32_t tg_recording_add_group(struct tg_recording *recording, struct tg_group group);

/* Makes the job's groups of its recordings', finds the members that no file listed, and turns peers into
 * ranks of the job. It may raise the job's world size. */
void tg_merge_groups(struct tg_job *job);

#endif
