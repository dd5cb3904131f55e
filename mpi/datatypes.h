/* The sizes of MPI datatypes. A hash table caches those of the common predefined types, whose handles
 * never change their meaning. It is filled when following begins, and only read afterwards. Any other type
 * costs a call to MPI. */
#ifndef TG_MPI_DATATYPES_H
#define TG_MPI_DATATYPES_H

#include <stdint.h>

#include "core/model.h"
#include "runtime/stamp.h"
#include "symbols.h"

enum {
    TG_DATATYPE_SLOTS = 256
};

extern struct tg_datatype {
    MPI_Datatype handle;
    int64_t size;
} tg_datatypes[TG_DATATYPE_SLOTS];

void tg_datatypes_learn(void);

/* Open MPI's predefined datatypes are objects of 512 bytes that lie close together, so this hash rarely
 * collides. */
TG_INLINE struct tg_datatype *tg_datatype_slot(MPI_Datatype type)
{
    return &tg_datatypes[(uintptr_t)type / 512 % TG_DATATYPE_SLOTS];
}

/* Returns TG_NONE unless the type is in the cache. It never calls MPI, so it is safe before the real call
 * has checked its arguments. */
TG_INLINE int64_t tg_known_bytes_of(int count, MPI_Datatype type)
{
    const struct tg_datatype *known = tg_datatype_slot(type);
    return known->handle == type && count >= 0 ? count * known->size : TG_NONE;
}

/* The real call must have accepted the type, unless the count is 0. */
TG_INLINE int64_t tg_bytes_of(int count, MPI_Datatype type)
{
    const struct tg_datatype *known = tg_datatype_slot(type);
    if (known->handle == type || count <= 0)
        return count * known->size;
    MPI_Count size = 0;
    tg_mpi.Type_size_x(type, &size);
    return count * size;
}

#endif
