! One-sided communication, MPI-IO and the calls of MPI 4 on two ranks, through whichever Fortran binding is chosen:
! -DMPIF, -DUSE_MPI or -DUSE_F08. -DEXTENSION is for an MPI that has only the persistent collectives, as MPIX_.
! -DPARTITIONS adds a partitioned message, and -DLARGE a large-count call, which only mpi_f08 has.
#ifdef USE_F08
#define HANDLE(kind) type(kind)
#else
#define HANDLE(kind) integer
#endif

program newer
#if defined(USE_F08)
  use mpi_f08
#ifdef EXTENSION
  use mpi_f08_ext
#endif
#elif defined(USE_MPI)
  use mpi
#endif
  implicit none
#ifdef MPIF
  include 'mpif.h'
#endif
  HANDLE(MPI_Win) :: win
  HANDLE(MPI_File) :: file
  HANDLE(MPI_Request) :: request
#ifndef EXTENSION
  HANDLE(MPI_Session) :: session
  HANDLE(MPI_Group) :: group
  HANDLE(MPI_Comm) :: comm
#endif
  integer :: rank, error
  integer, volatile :: memory(4), sent(4), total(4)

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  sent = rank + 1
  call MPI_Win_create(memory, 16_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, MPI_COMM_WORLD, win, error)
  call MPI_Win_fence(0, win, error)
  call MPI_Put(sent, 2, MPI_INTEGER, 1 - rank, 0_MPI_ADDRESS_KIND, 2, MPI_INTEGER, win, error)
  call MPI_Win_fence(MPI_MODE_NOSUCCEED, win, error)
  call MPI_Win_free(win, error)

  call MPI_File_open(MPI_COMM_WORLD, '../data', MPI_MODE_CREATE + MPI_MODE_WRONLY, MPI_INFO_NULL, file, error)
  call MPI_File_write_at_all(file, 12_MPI_OFFSET_KIND * rank, sent, 3, MPI_INTEGER, MPI_STATUS_IGNORE, error)
  call MPI_File_close(file, error)

#ifdef EXTENSION
  call MPIX_Allreduce_init(sent, total, 4, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL, request, error)
#else
  call MPI_Allreduce_init(sent, total, 4, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL, request, error)
#endif
  call MPI_Start(request, error)
  call MPI_Wait(request, MPI_STATUS_IGNORE, error)
  call MPI_Request_free(request, error)
  if (rank == 0) print '(i0, 1x, i0)', memory(2), total(4)

#ifdef PARTITIONS
  if (rank == 1) then
    call MPI_Psend_init(sent, 1, 2_MPI_COUNT_KIND, MPI_INTEGER, 0, 0, MPI_COMM_WORLD, MPI_INFO_NULL, request, error)
  else
    call MPI_Precv_init(total, 1, 2_MPI_COUNT_KIND, MPI_INTEGER, 1, 0, MPI_COMM_WORLD, MPI_INFO_NULL, request, error)
  end if
  call MPI_Start(request, error)
  if (rank == 1) call MPI_Pready(0, request, error)
  call MPI_Wait(request, MPI_STATUS_IGNORE, error)
  call MPI_Request_free(request, error)
#endif

#ifndef EXTENSION
  call MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, session, error)
  call MPI_Group_from_session_pset(session, 'mpi://WORLD', group, error)
  call MPI_Comm_create_from_group(group, 'tests', MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, comm, error)
  call MPI_Barrier(comm, error)
  call MPI_Group_free(group, error)
  call MPI_Comm_free(comm, error)
  call MPI_Session_finalize(session, error)
#endif
#ifdef LARGE
  call MPI_Bcast(sent, 3_MPI_COUNT_KIND, MPI_INTEGER, 0, MPI_COMM_WORLD, error)
#endif
  call MPI_Finalize(error)
end
