/* Redirects to our wrappers the MPI calls that the dynamic linker has bound straight to the MPI library.
 * It does so by rewriting the callers' global offset tables. */
#ifndef TG_MPI_REBIND_H
#define TG_MPI_REBIND_H

/* Redirects the calls of libraries that were loaded before ours. mpi4py is one, in a program that imports
 * it first. */
void tg_mpi_rebind(void);

/* Open MPI's three Fortran bindings convert their arguments and call the PMPI_ functions of C. This
 * redirects those calls. It runs when our library is loaded, and again whenever a binding may have been
 * loaded since. */
void tg_mpi_rebind_fortran(void);

#endif
