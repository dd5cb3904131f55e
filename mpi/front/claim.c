#include "front/claim.h"

#include "core/log.h"
#include "front/backend.h"
#include "front/lookup.h"
#include "front/words.h"
#include "runtime/session.h"

struct tg_control *tg_mpi_claim(void)
{
    /* A waiting proxy takes MPI as soon as the session is in use, so the claim must come first. */
    if (tg_session)
        tg_states_claim_mpi(&tg_session->states, TG_MPI_OF_PROGRAM);
    struct tg_control *control = tg_session_start();
    if (control && !tg_states_claim_mpi(&control->states, TG_MPI_OF_PROGRAM)) {
        tg_log("the program calls MPI_Init, but --mpi agent has already used this rank's only one; "
               "%s",
               control->program.profiler ? "start MPI before the profile" : "run it with --mpi program");
        exit(TG_FAILED); /* The alternative is a hang. */
    }
    return control;
}

void tg_mpi_report_unknown(const struct tg_control *control)
{
    static _Atomic bool has_told;
    if (control && control->launch.rank == 0 && !control->setup.is_waiting &&
        !atomic_exchange(&has_told, true))
        tg_log("the program's MPI is not Open MPI, and has neither MPICH's ABI nor the standard one, so its "
               "MPI calls are not recorded");
}

#define WRAP_UNKNOWN_INIT(function, count) \
    static int wrap_##function(TG_WORDS_##count(uintptr_t)) \
    { \
        tg_mpi_report_unknown(tg_mpi_claim()); \
        return ((__typeof__(wrap_##function) *)tg_mpi_next(#function))(TG_WORDS_##count()); \
    } \
    TG_REGISTER_WRAPPER(TG_ABI_UNKNOWN, function, wrap_##function);

WRAP_UNKNOWN_INIT(MPI_Init, 2)
WRAP_UNKNOWN_INIT(MPI_Init_thread, 4)
