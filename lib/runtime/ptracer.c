#include "runtime/ptracer.h"

#include <errno.h>
#include <sys/prctl.h>
#include <unistd.h>

static pid_t named;
static bool is_forked;

void tg_name_ptracer(const struct tg_control *control)
{
    pid_t agent = control->shared.agent;
    if (agent <= 0 || agent == named || !(control->settings.sources & TG_SOURCE_STACKS))
        return;
    named = agent;
    /* A kernel without Yama refuses the call, and needs none. */
    int saved_errno = errno;
    prctl(PR_SET_PTRACER, (unsigned long)agent, 0, 0, 0);
    errno = saved_errno;
}

void tg_ptracer_after_fork(const struct tg_control *control)
{
    named = 0;
    is_forked = true;
    tg_name_ptracer(control);
}

/* Only a process that started the rank's MPI can have let Open MPI choose. A rank's profile tells of that. */
void tg_ptracer_before_recording(const struct tg_control *control)
{
    bool may_have_mpi = !is_forked && control->states.mpi_owner == TG_MPI_OF_PROGRAM;
    if (!named && !may_have_mpi && control->program.profiler && control->program.profiler != getpid())
        tg_name_ptracer(control);
}
