/* The sizes of MPI datatypes. The ABI knows those of the common predefined types, and any other type costs a
 * call to MPI. */
#ifndef TG_MPI_DATATYPES_H
#define TG_MPI_DATATYPES_H

#include "symbols.h"

void tg_datatypes_learn(void);

/* Returns TG_NONE unless the type is a common one. It never calls MPI, so it is safe before the real call
 * has checked its arguments. */
TG_INLINE int64_t tg_known_bytes_of(int64_t count, MPI_Datatype type)
{
    int64_t size = tg_predefined_size(type);
    return size >= 0 && count >= 0 ? count * size : TG_NONE;
}

/* The real call must have accepted the type, unless the count is 0. */
TG_INLINE int64_t tg_bytes_of(int64_t count, MPI_Datatype type)
{
    int64_t known = tg_predefined_size(type);
    if (TG_LIKELY(known >= 0) || count <= 0)
        return count * known;
    MPI_Count size = 0;
    tg_mpi.Type_size_x(type, &size);
    return count * size;
}

TG_INLINE int64_t tg_status_bytes(const MPI_Status *status)
{
    if (TG_ABI != TG_ABI_STANDARD)
        return tg_stored_bytes(status);
    MPI_Count bytes = 0;
    tg_mpi.Get_elements_x(status, tg_mpi.byte, &bytes);
    return bytes;
}

#endif
