/* Finds the operations of one rank's communication kernels, from NCCL's NVTX ranges where there are any:
 *
 *   [ncclGroupStart] [ncclSend] [ncclRecv] [ncclGroupEnd [launch] ]      or      [ncclAllReduce [launch] ]
 *                                                           | correlation id
 *                                                           +--> [kernel]
 *
 * The ranges give the kinds. Their payloads give the communicator, the size and the peer. Whatever is missing
 * is left for the analysis to infer from the times. */
#ifndef TG_IMPORT_NSIGHT_NCCL_H
#define TG_IMPORT_NSIGHT_NCCL_H

#include "import/nsight/payloads.h"
#include "import/nsight/reader.h"

/* A zeroed struct is ready for a rank's rows, in the order of time. */
struct tg_nsight_nccl {
    TG_ARRAY(struct tg_nccl_call) calls; /* Those of one submission follow each other. */
    TG_ARRAY(struct tg_nccl_submitted) submissions;
    TG_ARRAY(struct tg_nccl_thread) threads;
    TG_ARRAY(struct tg_nccl_kernel) kernels;
    int64_t first_launch; /* This is the correlation id of the first submission's launch, or 0. */
    struct tg_map thread_index;
    struct tg_map launches;      /* by correlation id, an index into `submissions` */
    struct tg_map communicators; /* by id, the size in the upper half and the rank in the lower */
};

void tg_nsight_nccl_see_range(struct tg_nsight_nccl *nccl, const struct tg_nsight_row *row, const char *name,
                              const struct tg_nccl_payload *payload);
void tg_nsight_nccl_see_launch(struct tg_nsight_nccl *nccl, const struct tg_nsight_row *row);

/* Takes any kernel that communicates, with the kind that its name gives, and its number as a held event. */
void tg_nsight_nccl_see_kernel(struct tg_nsight_nccl *nccl, const struct tg_nsight_row *row,
                               enum tg_operation_kind kind, int64_t number, int64_t step);

/* Adds the operations to the rank trace, and leaves the struct zeroed. Returns whether NCCL's calls lacked
 * their communicators. */
bool tg_nsight_nccl_finish(struct tg_nsight_nccl *nccl, struct tg_rank_trace *rank_trace);

#endif
