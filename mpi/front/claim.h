/* A rank can start MPI only once, so the program claims that right before the proxy can. This holds for any
 * MPI, also for one that no backend fits. */
#ifndef TG_MPI_FRONT_CLAIM_H
#define TG_MPI_FRONT_CLAIM_H

#include "runtime/control/control.h"

/* Returns the rank's control block, or NULL if it is not traced. It ends a program that comes too late. */
struct tg_control *tg_mpi_claim(void);

void tg_mpi_report_unknown(const struct tg_control *control);

#endif
