! Makes MPI calls from known lines, through the binding that -DMPIF, -DUSE_MPI or -DUSE_F08 chooses.
module halo
#if defined(USE_F08)
  use mpi_f08
#elif defined(USE_MPI)
  use mpi
#endif
  implicit none
#ifdef MPIF
  include 'mpif.h'
#endif
  ! gfortran gives a call through a generic interface a line of its own only if an argument must be computed.
  integer :: error(1), at = 1
contains
  subroutine exchange(count)
    integer :: count, i, sent(count), received(count)
    logical :: done
#ifdef USE_F08
    type(MPI_Request) :: requests(count)
#else
    integer :: requests(count)
#endif
    sent = 0
    do i = 1, count
      call MPI_Irecv(received(i), 1, MPI_INTEGER, 0, i, MPI_COMM_SELF, requests(i), error(at))
    end do
    do i = 1, 1000
      call MPI_Testall(count, requests, done, MPI_STATUSES_IGNORE, error(at))
    end do
    do i = 1, count
      call MPI_Send(sent(i), 1, MPI_INTEGER, 0, i, MPI_COMM_SELF, error(at))
    end do
    call MPI_Waitall(count, requests, MPI_STATUSES_IGNORE, error(at))
    call MPI_Allreduce(sent, received, count, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error(at))
  end subroutine
end module

program sites
  use halo
  integer :: round
  call MPI_Init(error(at))
  do round = 1, 3
    call MPI_Barrier(MPI_COMM_WORLD, error(at))
    call exchange(10 * round)
    call MPI_Barrier(MPI_COMM_WORLD, error(at))
  end do
  call MPI_Finalize(error(at))
end
