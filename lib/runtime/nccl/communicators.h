/* What this process knows of its NCCL communicators, from NVTX and from NCCL's profiler interface. */
#ifndef TG_RUNTIME_NCCL_COMMUNICATORS_H
#define TG_RUNTIME_NCCL_COMMUNICATORS_H

#include "runtime/record.h"

/* This process is the member at `comm_rank`. May be repeated. */
void tg_nccl_add_member(uint64_t id, int size, int comm_rank);

/* Gives the operation its sequence number and members, and `size` their count if that is known. False if the
 * process is several of the members, since NCCL does not say which one calls. */
bool tg_nccl_number(struct tg_spooled_operation *spooled, enum tg_call_name call, int *size);

#endif
