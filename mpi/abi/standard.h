/* The standard ABI of MPI 5. Handles are pointers, and the predefined ones are small numbers. */
#ifndef TG_MPI_ABI_STANDARD_H
#define TG_MPI_ABI_STANDARD_H

#include "core/hints.h"
#include "core/model.h"

/* The test that checks this file includes the real header first. */
#ifndef MPI_VERSION
typedef struct tg_opaque_handle *MPI_Comm, *MPI_Datatype, *MPI_Errhandler, *MPI_File, *MPI_Group, *MPI_Info,
    *MPI_Message, *MPI_Op, *MPI_Request, *MPI_Session, *MPI_Win;
typedef intptr_t MPI_Aint;
typedef int64_t MPI_Count, MPI_Offset;

typedef struct {
    int MPI_SOURCE, MPI_TAG, MPI_ERROR;
    int internal[5];
} MPI_Status;

#define MPI_COMM_NULL ((MPI_Comm)0x100)
#define MPI_COMM_WORLD ((MPI_Comm)0x101)
#define MPI_COMM_SELF ((MPI_Comm)0x102)
#define MPI_BYTE ((MPI_Datatype)0x247)
#define MPI_INT ((MPI_Datatype)0x209)
#define MPI_MAX ((MPI_Op)0x23)
#define MPI_NO_OP ((MPI_Op)0x3d)
#define MPI_REQUEST_NULL ((MPI_Request)0x180)
#define MPI_ERRORS_RETURN ((MPI_Errhandler)0x143)
#define MPI_IN_PLACE ((void *)1)
#define MPI_STATUS_IGNORE ((MPI_Status *)0)
#define MPI_STATUSES_IGNORE ((MPI_Status *)0)

enum {
    MPI_SUCCESS = 0,
    MPI_ERR_TRUNCATE = 15,
    MPI_ERR_IN_STATUS = 19,
    MPI_ERR_PENDING = 18,
    MPI_ANY_SOURCE = -1,
    MPI_ANY_TAG = -2,
    MPI_PROC_NULL = -3,
    MPI_ROOT = -4,
    MPI_UNDEFINED = -32766,
    MPI_THREAD_SINGLE = 0,
    MPI_THREAD_FUNNELED = 1024,
    MPI_THREAD_MULTIPLE = 4096,
    MPI_GRAPH = 212,
    MPI_CART = 211,
    MPI_DIST_GRAPH = 213,
    MPI_LOCK_EXCLUSIVE = 301,
};
#endif

#define TG_ABI TG_ABI_STANDARD
#define TG_PREDEFINED(symbol, constant) (constant)

TG_INLINE int64_t tg_predefined_size(MPI_Datatype type)
{
    uintptr_t number = (uintptr_t)type;
    /* A type of fixed size holds the logarithm of that size in three bits. */
    if (number >= 0x240 && number < 0x260)
        return 1 << (number >> 3 & 7);
    switch (number) {
    case 0x209: /* MPI_INT */
    case 0x20d: /* MPI_UNSIGNED */
    case 0x210: /* MPI_FLOAT */
        return 4;
    case 0x20a: /* MPI_LONG */
    case 0x20b: /* MPI_LONG_LONG */
    case 0x20e: /* MPI_UNSIGNED_LONG */
    case 0x20f: /* MPI_UNSIGNED_LONG_LONG */
    case 0x214: /* MPI_DOUBLE */
        return 8;
    default:
        return TG_NONE;
    }
}

TG_INLINE int64_t tg_stored_bytes(const MPI_Status *status)
{
    (void)status;
    return TG_NONE;
}

#endif
