/* Brings to our wrappers the calls that the dynamic linker has bound past them. */
#ifndef TG_MPI_REBIND_H
#define TG_MPI_REBIND_H

/* Sends through our wrappers the MPI calls of the libraries that were loaded before ours, as mpi4py is by a
 * program that imports it first. */
void tg_mpi_rebind(void);

/* Open MPI's three Fortran bindings convert their arguments and call the PMPI_ functions of C. This points
 * those calls at our wrappers. It runs when the library is loaded, and again where such code may be new. */
void tg_mpi_rebind_fortran(void);

#endif
