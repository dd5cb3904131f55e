#ifndef TG_MPI_REBIND_H
#define TG_MPI_REBIND_H

/* Sends through our wrappers the MPI calls of the libraries that were loaded before ours, as mpi4py is by a
 * program that imports it first. */
void tg_mpi_rebind(void);

#endif
