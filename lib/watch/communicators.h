/* Each communicator, put together from the states of its members. */
#ifndef TG_WATCH_COMMUNICATORS_H
#define TG_WATCH_COMMUNICATORS_H

#include "core/map.h"
#include "watch/diagnosis.h"

/* Fills the diagnosis's communicators, and `by_id` with pointers to them. */
void tg_collect_communicators(struct tg_diagnosis *diagnosis, struct tg_map *by_id);

/* Lists its members and finds its first mismatch. May be repeated. */
void tg_examine_communicator(const struct tg_survey *survey, struct tg_hung_comm *comm);

/* NULL if that rank has said nothing of it. */
const struct tg_comm_board *tg_board_of_member(const struct tg_hung_comm *comm, int rank);

/* The call is TG_NO_CALL if the board has not reached that turn, or has forgotten it. */
struct tg_collective tg_collective_at(const struct tg_comm_board *board, int64_t turn);

#endif
