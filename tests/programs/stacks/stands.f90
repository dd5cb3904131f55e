! Sleeps below a module's procedure, a contained one and an external one.
module grid
contains
  subroutine relax(size)
    integer :: size
    call inner() ! relax
  contains
    subroutine inner()
      call sleep(size) ! inner
    end subroutine
  end subroutine
end module

subroutine solve(size)
  use grid
  integer :: size
  real :: field(size)
  field = 0
  call relax(size) ! solve
  print *, field
end subroutine

program heat
  call solve(900) ! heat
end
