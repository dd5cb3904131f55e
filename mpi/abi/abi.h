/* The ABI for which a backend is compiled, which the build chooses by TG_FOR_MPICH or TG_FOR_STANDARD_ABI.
 *
 * Open MPI's backend uses the installed mpi.h. The two other ABIs are frozen, so we declare the little that
 * we need of them, and a build serves them without having them. A test holds those declarations, and every
 * wrapper's parameters, to the real headers.
 *
 * Besides MPI's own names, each header has:
 *
 *     TG_ABI                            its enum tg_abi
 *     TG_PREDEFINED(symbol, constant)   a predefined handle
 *     tg_predefined_size(type)          a common datatype's size, or TG_NONE. It never calls MPI
 *     tg_stored_bytes(status)           the bytes in a status, or TG_NONE if only MPI can read them */
#ifndef TG_MPI_ABI_ABI_H
#define TG_MPI_ABI_ABI_H

#if defined(TG_FOR_MPICH)
#include "abi/mpich.h"
#elif defined(TG_FOR_STANDARD_ABI)
#include "abi/standard.h"
#else
#include "abi/open_mpi.h"
#endif

#endif
