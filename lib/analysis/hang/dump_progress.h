/* Tells from Flight Recorder dumps (dumps.h) how far each rank has come. */
#ifndef TG_ANALYSIS_HANG_DUMP_PROGRESS_H
#define TG_ANALYSIS_HANG_DUMP_PROGRESS_H

#include "analysis/hang/diagnosis.h"

/* Where a member is in one collective. */
enum tg_position {
    TG_POSITION_UNKNOWN,
    TG_NOT_ISSUED,
    TG_UNFINISHED,
    TG_ABANDONED, /* The member has gone on after a timeout. */
    TG_FINISHED,
};

enum tg_position tg_position_in(const struct tg_dumps *dumps, const struct tg_dumped_group *group, int rank,
                                int64_t sequence);

/* Whether the rank's unfinished operations are waits: it is not frozen, and its dump is not out of date. */
bool tg_can_wait(const struct tg_diagnosis *diagnosis, int rank);

/* The first unfinished collectives of a group's members lie between these sequence numbers. */
struct tg_head_range {
    int64_t lowest, highest; /* They are TG_NONE if no member that can wait has one. */
};

struct tg_head_range tg_range_of_heads(const struct tg_diagnosis *diagnosis,
                                       const struct tg_dumped_group *group);

/* Returns the record of the rank's first unfinished operation from the record `from` on, or INT64_MAX. */
int64_t tg_first_unfinished(const struct tg_dumped_rank *rank, int64_t from);

/* Doubts the ranks that lack a collective which could not have finished without them. */
void tg_find_older_dumps(struct tg_diagnosis *diagnosis);

/* Marks the members whose own device keeps them from starting or finishing a collective. It takes each rank's
 * first unfinished record. */
void tg_find_stalled_members(const struct tg_diagnosis *diagnosis, const struct tg_dumped_group *group,
                             const int64_t *first_unfinished, bool *is_stalled);

#endif
