/* Recognises, by their names, the GPU kernels that communicate. Time in such a kernel is a transfer or a wait
 * for other ranks, and never the rank's own work. To teach every command a new one, add a row to the table in
 * comm_kernels.c. */
#ifndef TG_CORE_COMM_KERNELS_H
#define TG_CORE_COMM_KERNELS_H

#include "core/model.h"

/* The family says where a kernel's communicator, size and peers can be learned. */
enum tg_kernel_family {
    TG_FAMILY_CUSTOM,  /* nowhere */
    TG_FAMILY_BACKEND, /* from a framework's profile, since the library serves its process groups */
    TG_FAMILY_NCCL,    /* from such a profile, or from the NCCL calls that our recorder follows */
};

struct tg_comm_kernel {
    bool communicates;
    uint8_t family;
    uint8_t kind; /* an operation kind; TG_NEIGHBOR_EXCHANGE if the name does not say */
};

/* `added` is NULL, or the user's own patterns: globs with commas between them. This is slow enough that
 * callers should ask once for each name. */
struct tg_comm_kernel tg_comm_kernel_named(const char *name, const char *added);

#endif
