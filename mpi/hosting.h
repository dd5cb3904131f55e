/* The gather inside an MPI program: it starts in MPI_Init, moves within the program's own calls, so that the
 * thread level need not rise, and ends in MPI_Finalize. */
#ifndef TG_MPI_HOSTING_H
#define TG_MPI_HOSTING_H

#include <stdint.h>

/* Never waits, for another rank or another thread. */
void tg_hosting_take_turn(int64_t now);

#endif
