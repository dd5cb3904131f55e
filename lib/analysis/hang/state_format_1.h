/* The saved states of jobs that wrote format 1 had 8-bit call ids. They are converted as they are decoded, so
 * that `hang` still diagnoses such a job. Private to state_file.c. */
#ifndef TG_ANALYSIS_HANG_STATE_FORMAT_1_H
#define TG_ANALYSIS_HANG_STATE_FORMAT_1_H

#include "analysis/hang/state.h"

/* This is the `layout` of such a state, and the size of one of its communicators. */
#define TG_STATE_1_LAYOUT (UINT64_C(0x7467737400010000) + sizeof(struct tg_state_head) + TG_STATE_1_COMM_SIZE)
#define TG_STATE_1_COMM_SIZE 1288

/* Takes a state whose arrays hold their items as format 1 stored them, and gives them today's form. */
void tg_state_convert_format_1(struct tg_rank_state *state);

#endif
