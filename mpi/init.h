/* Wraps MPI_Init and MPI_Init_thread, and hooks MPI_Finalize. Between them, the program's MPI calls are
 * recorded and the progress engine (engine.h) carries the gather.
 *
 * A Python program may load our library, or start its profile, only after MPI_Init. The two functions here
 * make up for that. */
#ifndef TG_MPI_INIT_H
#define TG_MPI_INIT_H

/* Follows the calls of a program whose MPI_Init our wrappers have not seen. */
void tg_mpi_follow_late(void);

/* Starts the gather for a profile that begins after MPI_Init. The first call is collective. */
void tg_mpi_start_late(void);

#endif
