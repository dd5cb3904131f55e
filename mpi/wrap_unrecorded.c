/* One-sided and file calls that wait for other ranks. They make no event, but `hang` must know of them. */
#include "call.h"

#define SHOW(function, parameters, arguments) \
    TG_ASSERT_CALL_IS_NAMED(function); \
    TG_EXPORT int function parameters \
    { \
        static void *_Atomic hidden; \
        if (!hidden) \
            hidden = tg_mpi_next(#function); \
        tg_call_show(TG_CALL_##function); \
        __typeof__(function) *real = (__typeof__(function) *)hidden; \
        int result = real arguments; \
        tg_call_show(TG_NO_CALL); \
        return result; \
    }

SHOW(MPI_Win_create, (void *base, MPI_Aint size, int unit, MPI_Info info, MPI_Comm comm, MPI_Win *window),
     (base, size, unit, info, comm, window))
SHOW(MPI_Win_allocate, (MPI_Aint size, int unit, MPI_Info info, MPI_Comm comm, void *base, MPI_Win *window),
     (size, unit, info, comm, base, window))
SHOW(MPI_Win_allocate_shared,
     (MPI_Aint size, int unit, MPI_Info info, MPI_Comm comm, void *base, MPI_Win *window),
     (size, unit, info, comm, base, window))
SHOW(MPI_Win_create_dynamic, (MPI_Info info, MPI_Comm comm, MPI_Win *window), (info, comm, window))
SHOW(MPI_Win_free, (MPI_Win * window), (window))
SHOW(MPI_Win_fence, (int mode, MPI_Win window), (mode, window))
SHOW(MPI_Win_start, (MPI_Group group, int mode, MPI_Win window), (group, mode, window))
SHOW(MPI_Win_complete, (MPI_Win window), (window))
SHOW(MPI_Win_wait, (MPI_Win window), (window))
SHOW(MPI_Win_lock, (int type, int rank, int mode, MPI_Win window), (type, rank, mode, window))
SHOW(MPI_File_open, (MPI_Comm comm, const char *name, int mode, MPI_Info info, MPI_File *file),
     (comm, name, mode, info, file))
SHOW(MPI_File_close, (MPI_File * file), (file))
SHOW(MPI_File_sync, (MPI_File file), (file))
SHOW(MPI_File_set_size, (MPI_File file, MPI_Offset size), (file, size))
SHOW(MPI_File_set_view,
     (MPI_File file, MPI_Offset at, MPI_Datatype element, MPI_Datatype type, const char *form, MPI_Info info),
     (file, at, element, type, form, info))
SHOW(MPI_File_read_all, (MPI_File file, void *data, int count, MPI_Datatype type, MPI_Status *status),
     (file, data, count, type, status))
SHOW(MPI_File_read_at_all,
     (MPI_File file, MPI_Offset at, void *data, int count, MPI_Datatype type, MPI_Status *status),
     (file, at, data, count, type, status))
SHOW(MPI_File_write_all, (MPI_File file, const void *data, int count, MPI_Datatype type, MPI_Status *status),
     (file, data, count, type, status))
SHOW(MPI_File_write_at_all,
     (MPI_File file, MPI_Offset at, const void *data, int count, MPI_Datatype type, MPI_Status *status),
     (file, at, data, count, type, status))
