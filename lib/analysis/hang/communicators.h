/* Each communicator, put together from the states of its members. */
#ifndef TG_ANALYSIS_HANG_COMMUNICATORS_H
#define TG_ANALYSIS_HANG_COMMUNICATORS_H

#include "analysis/hang/diagnosis.h"
#include "core/map.h"

/* Fills the diagnosis's communicators, and `by_id` with pointers to them. */
void tg_collect_communicators(struct tg_diagnosis *diagnosis, struct tg_map *by_id);

/* Lists its members and finds its first mismatch. May be repeated. */
void tg_examine_communicator(const struct tg_snapshot *snapshot, struct tg_hung_comm *comm);

/* NULL if that rank has said nothing of it. */
const struct tg_live_comm *tg_live_comm_of_member(const struct tg_hung_comm *comm, int rank);

/* The call is TG_NO_CALL if the board has not reached that sequence, or has forgotten it. */
struct tg_collective tg_collective_at(const struct tg_live_comm *live, int64_t sequence);

#endif
