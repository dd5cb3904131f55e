/* Reads an export's kernels, copies, memsets, whole graphs, CUDA calls, and the profiler's overhead. */
#ifndef TG_IMPORT_NSIGHT_CUDA_H
#define TG_IMPORT_NSIGHT_CUDA_H

#include "import/nsight/nccl.h"
#include "import/nsight/reader.h"

/* Returns how many graphs were recorded as a whole, without their kernels. */
int64_t tg_nsight_read_cuda(struct tg_nsight_reader *reader);

void tg_nsight_add_cuda(struct tg_nsight_reader *reader, struct tg_nsight_nccl *nccl,
                        const struct tg_nsight_row *row);

#endif
