#include "export/otf2/regions.h"

#include <string.h>

#include "core/array.h"

/* The first row with a word that is part of the call's name counts. Case does not matter. */
static const struct {
    OTF2_RegionRole role;
    const char *words[9];
} mpi_roles[] = {
    {OTF2_REGION_ROLE_FILE_IO, {"File_read", "File_iread", "File_write", "File_iwrite", "File_sync"}},
    {OTF2_REGION_ROLE_FILE_IO_METADATA, {"File_"}},
    {OTF2_REGION_ROLE_FUNCTION, {"Request_", "Session_", "buffer", "set_info"}},
    {OTF2_REGION_ROLE_COLL_OTHER, {"Comm_", "Cart_", "Graph_", "scan"}},
    {OTF2_REGION_ROLE_RMA, {"Win_", "put", "get", "accumulate", "Fetch_and_op", "Compare_and_swap"}},
    {OTF2_REGION_ROLE_POINT2POINT, {"send", "recv", "probe", "Wait", "Test", "Start", "Pready", "Parrived"}},
    {OTF2_REGION_ROLE_BARRIER, {"barrier"}},
    {OTF2_REGION_ROLE_COLL_ALL2ALL, {"allgather", "allreduce", "alltoall", "reduce_scatter"}},
    {OTF2_REGION_ROLE_COLL_ONE2ALL, {"bcast", "scatter"}},
    {OTF2_REGION_ROLE_COLL_ALL2ONE, {"gather", "reduce"}},
};

static OTF2_RegionRole role_of_mpi_call(const char *name)
{
    for (size_t i = 0; i < TG_COUNT(mpi_roles); i++)
        for (const char *const *word = mpi_roles[i].words; *word; word++)
            if (strcasestr(name, *word))
                return mpi_roles[i].role;
    return OTF2_REGION_ROLE_FUNCTION;
}

struct tg_otf2_region tg_otf2_region_of(enum tg_event_kind kind, const char *name)
{
    switch (kind) {
    case TG_MPI_CALL:
        return (struct tg_otf2_region){OTF2_PARADIGM_MPI, role_of_mpi_call(name), "MPI"};
    case TG_RUNTIME_CALL:
    case TG_DRIVER_CALL:
        return (struct tg_otf2_region){OTF2_PARADIGM_CUDA, OTF2_REGION_ROLE_WRAPPER, "CUDA"};
    case TG_KERNEL:
        return (struct tg_otf2_region){OTF2_PARADIGM_CUDA, OTF2_REGION_ROLE_FUNCTION, "CUDA"};
    case TG_MEMCPY:
    case TG_MEMSET:
        return (struct tg_otf2_region){OTF2_PARADIGM_CUDA, OTF2_REGION_ROLE_DATA_TRANSFER, "CUDA"};
    case TG_GPU_SYNC:
        return (struct tg_otf2_region){OTF2_PARADIGM_CUDA, OTF2_REGION_ROLE_ARTIFICIAL, "CUDA"};
    case TG_OVERHEAD:
        return (struct tg_otf2_region){OTF2_PARADIGM_MEASUREMENT_SYSTEM, OTF2_REGION_ROLE_ARTIFICIAL, ""};
    case TG_GARBAGE_COLLECTION:
        return (struct tg_otf2_region){OTF2_PARADIGM_USER, OTF2_REGION_ROLE_DEALLOCATE, ""};
    case TG_OPERATOR:
    case TG_PYTHON_CALL:
        return (struct tg_otf2_region){OTF2_PARADIGM_USER, OTF2_REGION_ROLE_FUNCTION, ""};
    default:
        return (struct tg_otf2_region){OTF2_PARADIGM_USER, OTF2_REGION_ROLE_CODE, ""};
    }
}

OTF2_CollectiveOp tg_otf2_collective_of(enum tg_operation_kind kind, const char *call)
{
    /* The first row that fits counts. */
    static const struct {
        enum tg_operation_kind kind;
        OTF2_CollectiveOp collective;
        const char *word;
    } collectives[] = {
        {TG_ALL_REDUCE, OTF2_COLLECTIVE_OP_ALLREDUCE},
        {TG_BROADCAST, OTF2_COLLECTIVE_OP_BCAST},
        {TG_REDUCE, OTF2_COLLECTIVE_OP_REDUCE},
        {TG_SCATTER, OTF2_COLLECTIVE_OP_SCATTERV, "scatterv"},
        {TG_SCATTER, OTF2_COLLECTIVE_OP_SCATTER},
        {TG_GATHER, OTF2_COLLECTIVE_OP_GATHERV, "gatherv"},
        {TG_GATHER, OTF2_COLLECTIVE_OP_GATHER},
        {TG_ALL_GATHER, OTF2_COLLECTIVE_OP_ALLGATHERV, "gatherv"},
        {TG_ALL_GATHER, OTF2_COLLECTIVE_OP_ALLGATHER},
        {TG_ALL_TO_ALL, OTF2_COLLECTIVE_OP_ALLTOALLV, "alltoallv"},
        {TG_ALL_TO_ALL, OTF2_COLLECTIVE_OP_ALLTOALLW, "alltoallw"},
        {TG_ALL_TO_ALL, OTF2_COLLECTIVE_OP_ALLTOALL},
        {TG_REDUCE_SCATTER, OTF2_COLLECTIVE_OP_REDUCE_SCATTER_BLOCK, "scatter_block"},
        {TG_REDUCE_SCATTER, OTF2_COLLECTIVE_OP_REDUCE_SCATTER},
        {TG_SCAN, OTF2_COLLECTIVE_OP_EXSCAN, "exscan"},
        {TG_SCAN, OTF2_COLLECTIVE_OP_SCAN},
        {TG_NEIGHBOR_EXCHANGE, OTF2_COLLECTIVE_OP_ALLTOALLV},
        {TG_WIN_CREATE, OTF2_COLLECTIVE_OP_CREATE_HANDLE},
        {TG_WIN_FREE, OTF2_COLLECTIVE_OP_DESTROY_HANDLE},
    };
    for (size_t i = 0; i < TG_COUNT(collectives); i++)
        if (collectives[i].kind == kind && (!collectives[i].word || strcasestr(call, collectives[i].word)))
            return collectives[i].collective;
    return OTF2_COLLECTIVE_OP_BARRIER;
}
