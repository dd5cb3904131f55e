/* Finds the operations that an NCCL kernel carries out. Nothing in the kernel's record names them, so they
 * are found by time and thread:
 *
 *     NCCL call or group end   |--- tg_nccl_submit ......................... tg_nccl_returned ---|
 *     CUDA call, same thread           |-- launch --|    reported later: tg_nccl_see_launch
 *     kernel, same correlation id                        reported later: tg_nccl_find
 *
 * A ring owns the latest submissions. Any thread may call these functions. */
#ifndef TG_RUNTIME_NCCL_KERNELS_H
#define TG_RUNTIME_NCCL_KERNELS_H

#include "runtime/record.h"

/* A submission is the operations that one call, or one group of calls, hands to the GPU. */
struct tg_nccl_submission {
    TG_ARRAY(struct tg_spooled_operation) operations;
    bool unclear; /* Some operations are missing, or their kernels cannot be told apart. */
};

/* Says that this thread is about to launch the operations, and takes over their memory. Returns a number
 * for tg_nccl_returned, which is never 0. */
uint64_t tg_nccl_submit(struct tg_nccl_submission submission);
void tg_nccl_returned(uint64_t submitted);

/* A CUDA call that launches one kernel. */
struct tg_kernel_launch {
    int64_t time;
    uint32_t thread, correlation;
};

/* The CUPTI source reports every kernel launch here, in any order. */
void tg_nccl_see_launch(struct tg_kernel_launch launch);

/* Returns whether this name, mangled or not, is that of an NCCL kernel that communicates. If so,
 * `operation` gets what the name alone tells. */
bool tg_nccl_read_name(const char *kernel, struct tg_spooled_operation *operation);

enum tg_nccl_answer {
    TG_NCCL_FOUND,
    TG_NCCL_NOT_FOUND,
    TG_NCCL_ASK_AGAIN, /* More launches must be seen first. This is never the answer if `all_seen`. */
};

/* Looks for the operations of the kernel that this call launched. If they are found, the caller frees
 * them. */
enum tg_nccl_answer tg_nccl_find(struct tg_kernel_launch launch, bool all_seen,
                                 struct tg_spooled_operation **operations, uint32_t *count);

#endif
