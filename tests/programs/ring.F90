! The same calls through whichever Fortran binding is chosen: -DMPIF, -DUSE_MPI or -DUSE_F08.
! With -DLIBRARY it is a subroutine for a program that has started MPI.
#ifdef USE_F08
#define HANDLE(kind) type(kind)
#else
#define HANDLE(kind) integer
#endif

#ifdef LIBRARY
subroutine ring() bind(c)
#else
program ring
#endif
#if defined(USE_F08)
  use mpi_f08
#elif defined(USE_MPI)
  use mpi
#endif
  implicit none
#ifdef MPIF
  include 'mpif.h'
#endif
  HANDLE(MPI_Comm) :: reversed
  HANDLE(MPI_Datatype) :: triple
  HANDLE(MPI_Request) :: requests(2)
  integer :: rank, ranks, error, sent(6), received(6)
  double precision :: total(2)

#ifndef LIBRARY
  call MPI_Init(error)
#endif
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
  call MPI_Type_contiguous(3, MPI_INTEGER, triple, error)
  call MPI_Type_commit(triple, error)
  sent = rank + 1
  call MPI_Irecv(received, 2, triple, MPI_ANY_SOURCE, 5, MPI_COMM_WORLD, requests(1), error)
  call MPI_Isend(sent, 2, triple, mod(rank + 1, ranks), 5, MPI_COMM_WORLD, requests(2), error)
  call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error)
  total = received(6)
  call MPI_Allreduce(MPI_IN_PLACE, total, 2, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, error)
  call MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, reversed, error)
  call MPI_Bcast(sent, 1, MPI_INTEGER, 0, reversed, error)
  call MPI_Type_free(triple, error)
  if (rank == 0) print '(i0, 1x, i0)', nint(total(2)), sent(1)
#ifndef LIBRARY
  call MPI_Finalize(error)
#endif
end
