/* Reads an export's NVTX ranges and marks, and the names of its threads, domains and categories. */
#ifndef TG_IMPORT_NSIGHT_NVTX_H
#define TG_IMPORT_NSIGHT_NVTX_H

#include "import/nsight/nccl.h"
#include "import/nsight/reader.h"

/* This must come after the other tables, since a range that never ended lasts to its process's last event. */
void tg_nsight_read_nvtx(struct tg_nsight_reader *reader);

void tg_nsight_add_nvtx(struct tg_nsight_reader *reader, struct tg_nsight_nccl *nccl,
                        const struct tg_nsight_row *row);

#endif
