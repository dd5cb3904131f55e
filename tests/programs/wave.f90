! A damped string is divided among the ranks, and one rank has a fault. Nothing is annotated.
! It takes the arguments of heat.c: wave FAULT RANK STEPS SWEEPS SIZE
module solver
  use, intrinsic :: iso_c_binding, only: c_int
  use mpi
  use omp_lib
  implicit none

  integer, parameter :: cells = 1024, max_threads = 64, block_bytes = 65536
  integer :: rank, ranks, lookups = 0
  integer(omp_lock_kind) :: table_lock
  double precision :: strings(0:cells + 1, 0:max_threads - 1) = 0

  interface
    integer(c_int) function usleep(microseconds) bind(c)
      import :: c_int
      integer(c_int), value :: microseconds
    end function
    integer(c_int) function fsync(file) bind(c)
      import :: c_int
      integer(c_int), value :: file
    end function
  end interface

contains

  subroutine exchange_halos(string)
    double precision, intent(inout) :: string(0:cells + 1)
    integer :: left, right, error
    left = modulo(rank - 1, ranks)
    right = modulo(rank + 1, ranks)
    call MPI_Sendrecv(string(1), 1, MPI_DOUBLE_PRECISION, left, 0, string(cells + 1), 1, MPI_DOUBLE_PRECISION, &
                      right, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
    call MPI_Sendrecv(string(cells), 1, MPI_DOUBLE_PRECISION, right, 1, string(0), 1, MPI_DOUBLE_PRECISION, &
                      left, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
  end subroutine

  double precision function total_energy(string)
    double precision, intent(in) :: string(0:cells + 1)
    integer :: error
    call MPI_Allreduce(sum(string(1:cells)**2), total_energy, 1, MPI_DOUBLE_PRECISION, MPI_SUM, &
                       MPI_COMM_WORLD, error)
  end function

  subroutine relax(string, sweeps)
    double precision, intent(inout) :: string(0:cells + 1)
    integer, intent(in) :: sweeps
    integer :: sweep, cell
    do sweep = 1, sweeps
      do cell = 1, cells
        string(cell) = 0.49d0 * (string(cell - 1) + string(cell + 1)) + 1
      end do
    end do
  end subroutine

  subroutine refine_mesh(string, sweeps)
    double precision, intent(inout) :: string(0:cells + 1)
    integer, intent(in) :: sweeps
    integer :: sweep, cell
    do sweep = 1, sweeps
      do cell = 1, cells
        string(cell) = 0.48d0 * (string(cell - 1) + string(cell + 1)) + 2
      end do
    end do
  end subroutine

  subroutine await_input(microseconds)
    integer, intent(in) :: microseconds
    if (usleep(microseconds) /= 0) error stop 'usleep'
  end subroutine

  subroutine refresh_table(microseconds)
    integer, intent(in) :: microseconds
    if (usleep(microseconds) /= 0) error stop 'refresh'
    call omp_unset_lock(table_lock)
  end subroutine

  subroutine look_up_table()
    call omp_set_lock(table_lock)
    call omp_unset_lock(table_lock)
    lookups = lookups + 1
  end subroutine

  subroutine share_table(refresh_us)
    integer, intent(in) :: refresh_us
    !$omp parallel num_threads(2)
    if (omp_get_thread_num() == 1) call omp_set_lock(table_lock)
    !$omp barrier
    if (omp_get_thread_num() == 1) then
      call refresh_table(refresh_us)
    else
      call look_up_table()
    end if
    !$omp end parallel
  end subroutine

  subroutine write_checkpoint(blocks)
    integer, intent(in) :: blocks
    character(block_bytes), save :: block = 'state'
    integer :: file, written
    open (newunit=file, file='checkpoint', access='stream')
    do written = 1, blocks
      write (file) block
    end do
    flush (file)
    if (fsync(fnum(file)) /= 0) error stop 'checkpoint'
    close (file)
  end subroutine

  subroutine append_to_log(lines)
    integer, intent(in) :: lines
    integer :: file, line
    open (newunit=file, file='log', position='append')
    do line = 1, lines
      write (file, '(a, i0)') 'line ', line
      flush (file)
      if (fsync(fnum(file)) /= 0) error stop 'log'
    end do
    close (file)
  end subroutine

  ! The threads spin at their barrier, as those of a BLAS do. That is cheap only while each has a core.
  subroutine relax_in_pool(sweeps, threads)
    integer, intent(in) :: sweeps, threads
    integer :: arrived, seen
    arrived = 0
    !$omp parallel num_threads(threads) private(seen)
    call relax(strings(:, omp_get_thread_num()), sweeps / threads)
    !$omp atomic
    arrived = arrived + 1
    do
      !$omp atomic read
      seen = arrived
      if (seen == threads) exit
    end do
    !$omp end parallel
  end subroutine

  subroutine relax_in_team(sweeps, refinements)
    integer, intent(in) :: sweeps, refinements
    !$omp parallel num_threads(2)
    call relax(strings(:, omp_get_thread_num()), sweeps / 2)
    if (omp_get_thread_num() == 1) call refine_mesh(strings(:, 1), refinements)
    !$omp end parallel
  end subroutine

  ! The size is 0 on a healthy rank.
  subroutine advance(fault, sweeps, size)
    character(*), intent(in) :: fault
    integer, intent(in) :: sweeps, size
    if (fault == 'openmp') then
      call relax_in_team(sweeps, size)
    else if (fault == 'threads' .and. size > 0) then
      call relax_in_pool(sweeps, min(size, max_threads))
    else
      call relax(strings(:, 0), sweeps + merge(size, 0, fault == 'load'))
    end if
    if (size == 0) return
    select case (fault)
    case ('work')
      call refine_mesh(strings(:, 0), size)
    case ('sleep')
      call await_input(size)
    case ('lock')
      call share_table(size)
    case ('io')
      call write_checkpoint(size)
    case ('log')
      call append_to_log(size)
    end select
  end subroutine

  integer function argument(position)
    integer, intent(in) :: position
    character(20) :: text
    call get_command_argument(position, text)
    read (text, *) argument
  end function
end module

program wave
  use solver
  implicit none
  character(20) :: fault
  integer :: steps, sweeps, size, step, level, error
  double precision :: energy = 0, began, ended

  call MPI_Init_thread(MPI_THREAD_FUNNELED, level, error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
  call get_command_argument(1, fault)
  steps = argument(3)
  sweeps = argument(4)
  size = merge(argument(5), 0, rank == argument(2))
  call omp_init_lock(table_lock)

  call cpu_time(began)
  do step = 1, steps
    call exchange_halos(strings(:, 0))
    call advance(fault, sweeps, size)
    energy = total_energy(strings(:, 0))
  end do
  call cpu_time(ended)
  if (rank == 0) print '(f0.6, a, g0)', ended - began, ' s, energy ', energy
  call MPI_Finalize(error)
end program
