/* The gather inside an MPI program: it starts in MPI_Init, moves within the program's own calls, so that the
 * thread level need not rise, and ends in MPI_Finalize. */
#ifndef TG_MPI_HOSTING_H
#define TG_MPI_HOSTING_H

#include <stdint.h>

/* Never waits, for another rank or another thread. */
void tg_hosting_take_turn(int64_t now);

/* A turn on the calling thread, outside any MPI call, if the program's thread level allows it. */
void tg_hosting_lend_thread(void);

/* For a program whose profile comes after its MPI_Init, which our wrappers may not even have seen. The first
 * follows its calls from now on. The second starts the gather, and is collective if it does. */
void tg_hosting_follow_late(void);
void tg_hosting_host_late(void);

#endif
