/* The ABI that MPICH shares with Intel MPI, MVAPICH and Cray's MPI. Handles are 32-bit integers. */
#ifndef TG_MPI_ABI_MPICH_H
#define TG_MPI_ABI_MPICH_H

#include "core/hints.h"
#include "core/model.h"

/* The test that checks this file includes the real header first. */
#ifndef MPI_VERSION
typedef int MPI_Comm, MPI_Datatype, MPI_Errhandler, MPI_Group, MPI_Info, MPI_Message, MPI_Op, MPI_Request,
    MPI_Session, MPI_Win;
typedef struct tg_opaque_file *MPI_File;
typedef long MPI_Aint, MPI_Count, MPI_Offset;

typedef struct {
    int count_lo, count_hi_and_cancelled;
    int MPI_SOURCE, MPI_TAG, MPI_ERROR;
} MPI_Status;

#define MPI_COMM_NULL ((MPI_Comm)0x04000000)
#define MPI_COMM_WORLD ((MPI_Comm)0x44000000)
#define MPI_COMM_SELF ((MPI_Comm)0x44000001)
#define MPI_BYTE ((MPI_Datatype)0x4c00010d)
#define MPI_INT ((MPI_Datatype)0x4c000405)
#define MPI_MAX ((MPI_Op)0x58000001)
#define MPI_NO_OP ((MPI_Op)0x5800000e)
#define MPI_REQUEST_NULL ((MPI_Request)0x2c000000)
#define MPI_ERRORS_RETURN ((MPI_Errhandler)0x54000001)
#define MPI_IN_PLACE ((void *)-1)
#define MPI_STATUS_IGNORE ((MPI_Status *)1)
#define MPI_STATUSES_IGNORE ((MPI_Status *)1)

enum {
    MPI_SUCCESS = 0,
    MPI_ERR_TRUNCATE = 14,
    MPI_ERR_IN_STATUS = 17,
    MPI_ERR_PENDING = 18,
    MPI_ANY_SOURCE = -2,
    MPI_ANY_TAG = -1,
    MPI_PROC_NULL = -1,
    MPI_ROOT = -3,
    MPI_UNDEFINED = -32766,
    MPI_THREAD_SINGLE = 0,
    MPI_THREAD_FUNNELED = 1,
    MPI_THREAD_MULTIPLE = 3,
    MPI_GRAPH = 1,
    MPI_CART = 2,
    MPI_DIST_GRAPH = 3,
    MPI_LOCK_EXCLUSIVE = 234,
};
#endif

#define TG_ABI TG_ABI_MPICH
#define TG_PREDEFINED(symbol, constant) (constant)

/* The handle of a basic type holds its size. */
TG_INLINE int64_t tg_predefined_size(MPI_Datatype type)
{
    int size = type >> 8 & 0xff;
    return type >> 24 == 0x4c && size > 0 ? size : TG_NONE;
}

TG_INLINE int64_t tg_stored_bytes(const MPI_Status *status)
{
    return (int64_t)((uint32_t)status->count_hi_and_cancelled >> 1) << 32 | (uint32_t)status->count_lo;
}

#endif
