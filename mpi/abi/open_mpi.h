/* Open MPI's ABI, which 4.1 and 5 share. Handles are pointers, and the predefined ones are addresses of
 * symbols. */
#ifndef TG_MPI_ABI_OPEN_MPI_H
#define TG_MPI_ABI_OPEN_MPI_H

#include <mpi.h>

#include "core/hints.h"
#include "core/model.h"

#if OMPI_MAJOR_VERSION < 5
typedef struct tg_opaque_session *MPI_Session;
#endif

#define TG_ABI TG_ABI_OPEN_MPI
#define TG_PREDEFINED(symbol, constant) tg_mpi_find(symbol)

enum {
    TG_DATATYPE_SLOTS = 256
};

/* This hash table caches the sizes of the common predefined types. It is filled when following begins, and
 * only read afterwards. */
extern struct tg_datatype {
    MPI_Datatype handle;
    int64_t size;
} tg_datatypes[TG_DATATYPE_SLOTS];

/* The predefined datatypes are objects of 512 bytes that lie close together, so this hash rarely collides. */
TG_INLINE struct tg_datatype *tg_datatype_slot(MPI_Datatype type)
{
    return &tg_datatypes[(uintptr_t)type / 512 % TG_DATATYPE_SLOTS];
}

TG_INLINE int64_t tg_predefined_size(MPI_Datatype type)
{
    const struct tg_datatype *known = tg_datatype_slot(type);
    return known->handle == type ? known->size : TG_NONE;
}

TG_INLINE int64_t tg_stored_bytes(const MPI_Status *status)
{
    return (int64_t)status->_ucount;
}

#endif
