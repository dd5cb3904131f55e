/* Finds the operations that each NCCL kernel carries out: those of the call, or the group, that launched it.
 */
#ifndef TG_RUNTIME_NCCL_KERNELS_H
#define TG_RUNTIME_NCCL_KERNELS_H

#include "runtime/record.h"

/* The operations that one call hands to the GPU. */
struct tg_nccl_submission {
    TG_ARRAY(struct tg_spooled_operation) operations;
    bool unclear; /* some are missing, or cannot be told apart */
};

/* The calling thread is about to launch these. Takes over their memory. The result is never 0. */
uint64_t tg_nccl_submit(struct tg_nccl_submission submission);
void tg_nccl_returned(uint64_t submitted);

/* A CUDA call that launches one kernel. */
struct tg_kernel_launch {
    int64_t time;
    uint32_t thread, correlation;
};

/* Told of every one, in any order. */
void tg_nccl_see_launch(struct tg_kernel_launch launch);

/* Whether the name, mangled or not, is that of a kernel that communicates; and the operation that it names.
 */
bool tg_nccl_read_name(const char *kernel, struct tg_spooled_operation *operation);

enum tg_nccl_answer {
    TG_NCCL_FOUND,
    TG_NCCL_NOT_FOUND,
    TG_NCCL_ASK_AGAIN, /* when more launches have been seen; never the answer if `all_seen` */
};

/* When found, the operations are allocated for the caller. */
enum tg_nccl_answer tg_nccl_find(struct tg_kernel_launch launch, bool all_seen,
                                 struct tg_spooled_operation **operations, uint32_t *count);

#endif
