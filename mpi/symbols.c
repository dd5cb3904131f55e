#include "symbols.h"

#include "core/array.h"
#include "core/clock.h"

struct tg_mpi_symbols tg_mpi;

#define CHECK(name, parameters) TG_CHECK_PROTOTYPE(PMPI_##name, parameters)
TG_MPI_FUNCTIONS(CHECK)
TG_MPI_OPTIONAL_FUNCTIONS(CHECK)

bool tg_mpi_resolve(void)
{
    bool is_whole = true;
#define OPTIONAL(name, parameters) *(void **)&tg_mpi.name = tg_mpi_find("PMPI_" #name);
#define REQUIRED(name, parameters) OPTIONAL(name, parameters) is_whole &= tg_mpi.name != NULL;
#define HANDLE(type, field, symbol, constant) \
    is_whole &= (tg_mpi.field = TG_PREDEFINED(symbol, constant)) != 0;
    TG_MPI_FUNCTIONS(REQUIRED)
    TG_MPI_OPTIONAL_FUNCTIONS(OPTIONAL)
    TG_MPI_HANDLES(HANDLE)
    return is_whole;
}

bool tg_mpi_await(MPI_Request *request)
{
    for (int64_t pause = 10 * TG_MICROSECOND;; pause = TG_MIN(pause * 2, TG_MILLISECOND)) {
        int done = 0;
        /* Each test advances a collective by only one stage. */
        for (int i = 0; i < 4 && !done; i++)
            if (tg_mpi.Test(request, &done, MPI_STATUS_IGNORE) != MPI_SUCCESS)
                return false;
        if (done)
            return true;
        tg_sleep(pause);
    }
}
