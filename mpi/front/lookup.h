/* Finds symbols in the libraries that the process already has.
 *
 * Our library does not link MPI: a preloaded library that did would bring MPI into every process, and
 * perhaps the wrong MPI. */
#ifndef TG_MPI_FRONT_LOOKUP_H
#define TG_MPI_FRONT_LOOKUP_H

/* Returns a symbol of the MPI library, or NULL. */
void *tg_mpi_find(const char *name);

/* Returns the function that our wrapper of this name hides, which is another tool's wrapper or MPI's own.
 * It is NULL if there is none. */
void *tg_mpi_next_or_null(const char *name);

/* Does the same, but ends the process if there is none, as the dynamic linker would have. */
void *tg_mpi_next(const char *name);

#endif
