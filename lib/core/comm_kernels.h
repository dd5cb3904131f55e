/* The GPU kernels that communicate, known by their names. Time in such a kernel is a transfer or a wait for
 * other ranks, and never the rank's own work. To teach every command a new one, add a row to the table in
 * comm_kernels.c. */
#ifndef TG_CORE_COMM_KERNELS_H
#define TG_CORE_COMM_KERNELS_H

#include "core/model.h"

struct tg_comm_kernel {
    bool communicates;
    bool has_process_group; /* its library is a backend of the framework's process groups, as NCCL is */
    uint8_t kind;           /* TG_NEIGHBOR_EXCHANGE if the name does not say */
};

/* `added` is NULL, or the user's own patterns: globs with commas between them. This is slow enough that
 * callers should ask once for each name. */
struct tg_comm_kernel tg_comm_kernel_named(const char *name, const char *added);

#endif
