/* Redirects to our wrappers the MPI calls that the dynamic linker has bound straight to the MPI library.
 * It does so by rewriting the callers' global offset tables. Three kinds of call need that:
 *
 * - Fortran's bindings convert their arguments and call the PMPI_ functions of C.
 * - Our library exports no function that is newer than MPI 3.1. Libraries such as mpi4py test for those by
 *   weak references, and would call one that their MPI lacks.
 * - A Python program may load MPI's users before our library. */
#ifndef TG_MPI_FRONT_REBIND_H
#define TG_MPI_FRONT_REBIND_H

/* Redirects the first two kinds, in the objects that were loaded since the last call. It runs when our
 * library is loaded, and again in the calls with which a library usually begins its use of MPI. */
void tg_mpi_rebind_new_objects(void);

/* Redirects all three kinds, in all objects. */
void tg_mpi_rebind_all(void);

#endif
