/* The wrappers that open, close and control a file. */
#include <string.h>

#include "files.h"
#include "freeing.h"

/* An opening that fails is collective too, and so is counted and recorded. */
TG_RARE_WRAPPER(MPI_File_open, (MPI_Comm comm, const char *name, int mode, MPI_Info info, MPI_File *handle),
                (comm, name, mode, info, handle))
{
    tg_await_collective(call, TG_KEY(comm), TG_IO_OPEN, MPI_PROC_NULL, TG_NONE);
    bool is_open = tg_call_returned(call, real(comm, name, mode, info, handle));
    struct tg_comm *base = is_open ? tg_call_comm(call, comm) : call->comm;
    struct tg_comm *file = base ? tg_comm_derive(base) : NULL;
    if (file) {
        file->file.name = name ? strdup(name) : NULL;
        tg_enter_collective(call->name, file, TG_IO_OPEN, MPI_PROC_NULL, TG_NONE);
        tg_operation_run(call, file, tg_collective(TG_IO_OPEN, TG_NONE, 0), NULL);
    }
    if (file && is_open) {
        file->references++;
        tg_comm_attach(TG_FILE_KEY(*handle), file);
    }
    return tg_file_leave(call, file, TG_NONE);
}

TG_RARE_WRAPPER(MPI_File_close, (MPI_File * handle), (handle))
{
    uintptr_t key = handle ? TG_FILE_KEY(*handle) : 0;
    struct tg_comm *file = tg_file_hold(call, key), *freed = tg_call_detach(call, key, TG_IO_CLOSE);
    tg_call_freed(call, real(handle), key, freed, TG_IO_CLOSE);
    return tg_file_leave(call, file, TG_NONE);
}

#define WRAP_CONTROL_AND(function, parameters, arguments, effect) \
    TG_RARE_WRAPPER(function, parameters, arguments) \
    { \
        struct tg_comm *known = tg_file_enter(call, file, TG_IO_CONTROL); \
        if (tg_call_returned(call, real arguments) && known) \
            (effect); \
        if (known) \
            tg_operation_run(call, known, tg_collective(TG_IO_CONTROL, TG_NONE, 0), NULL); \
        return tg_file_leave(call, known, TG_NONE); \
    }
#define WRAP_CONTROL(function, parameters, arguments) \
    WRAP_CONTROL_AND(function, parameters, arguments, (void)0)

WRAP_CONTROL_AND(MPI_File_set_view,
                 (MPI_File file, MPI_Offset at, MPI_Datatype element, MPI_Datatype type, const char *form,
                  MPI_Info info),
                 (file, at, element, type, form, info),
                 known->file.has_empty_view = tg_bytes_of(1, type) == 0)
WRAP_CONTROL(MPI_File_set_size, (MPI_File file, MPI_Offset size), (file, size))
WRAP_CONTROL(MPI_File_preallocate, (MPI_File file, MPI_Offset size), (file, size))
WRAP_CONTROL(MPI_File_set_info, (MPI_File file, MPI_Info info), (file, info))
WRAP_CONTROL(MPI_File_set_atomicity, (MPI_File file, int is_atomic), (file, is_atomic))
WRAP_CONTROL(MPI_File_seek_shared, (MPI_File file, MPI_Offset at, int whence), (file, at, whence))
WRAP_CONTROL(MPI_File_sync, (MPI_File file), (file))

/* A split collective may wait for other ranks in either half. The first half has its bytes. */
#define WRAP_ENDS(verb, pointer) \
    WRAP_CONTROL(MPI_File_##verb##_all_end, (MPI_File file, pointer data, MPI_Status * status), \
                 (file, data, status)) \
    WRAP_CONTROL(MPI_File_##verb##_at_all_end, (MPI_File file, pointer data, MPI_Status * status), \
                 (file, data, status)) \
    WRAP_CONTROL(MPI_File_##verb##_ordered_end, (MPI_File file, pointer data, MPI_Status * status), \
                 (file, data, status))

WRAP_ENDS(read, void *)
WRAP_ENDS(write, const void *)
