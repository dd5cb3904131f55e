/* Puts each communicator together from the states of its members, and finds the first collective on which
 * they disagree. */
#ifndef TG_ANALYSIS_HANG_COMMUNICATORS_H
#define TG_ANALYSIS_HANG_COMMUNICATORS_H

#include "analysis/hang/diagnosis.h"
#include "core/map.h"

/* Fills the diagnosis's communicators, and `by_id` with pointers to them. */
void tg_collect_communicators(struct tg_diagnosis *diagnosis, struct tg_map *by_id);

/* Lists the communicator's members and finds its first mismatch. A second call does nothing. */
void tg_examine_communicator(const struct tg_snapshot *snapshot, struct tg_hung_comm *comm);

/* Adds the rank to the variant that agrees with the call that it has made, which has no ranks. */
void tg_add_to_variant(struct tg_hung_comm *comm, struct tg_variant made, int rank);

/* Returns whether the ranks that were added disagree. Sorts the variants if they do, and else drops them. */
bool tg_has_variants(struct tg_hung_comm *comm);

/* Returns that rank's view of the communicator, or NULL if it has saved none. */
const struct tg_live_comm *tg_live_comm_of_member(const struct tg_hung_comm *comm, int rank);

/* Returns a collective from a member's history. Its call is TG_NO_CALL if the member has not reached that
 * collective, or if the history no longer holds it. */
struct tg_collective tg_collective_at(const struct tg_live_comm *live, int64_t sequence);

#endif
