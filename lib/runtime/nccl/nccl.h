/* NCCL's calls, read from the ranges of its NVTX domain. They are counted outside windows too. */
#ifndef TG_RUNTIME_NCCL_NCCL_H
#define TG_RUNTIME_NCCL_NCCL_H

#include "runtime/nvtx/extension.h"
#include "runtime/record.h"

enum {
    TG_NCCL_MAX_ARGS = 5
};

/* Writes the arguments for the call's range, and returns their number. They last until the thread's next
 * call. */
uint8_t tg_nccl_enter(const char *function, struct tg_payloads payloads, struct tg_new_arg *args);

void tg_nccl_leave(struct tg_payloads payloads);

#endif
