/* The wrappers that read and write files. */
#include "files.h"

/* Where an access begins: at a position in the view that is not negative, or at one of these. */
enum {
    SHARED_POINTER = -1, /* Only MPI knows where that stands when this rank's turn comes. */
    OWN_POINTER = -2,
};

struct access {
    struct tg_comm *file;
    enum tg_operation_kind kind;
    int64_t offset, count;
    MPI_Datatype type;
};

/* Some MPIs divide by the view's size, so they are not asked about an empty one. */
static int64_t offset_of(const struct tg_comm *file, MPI_File handle, MPI_Offset position)
{
    MPI_Offset offset = TG_NONE;
    if (file->file.has_empty_view ||
        (position == OWN_POINTER && tg_mpi.File_get_position(handle, &position) != MPI_SUCCESS))
        return TG_NONE;
    return position >= 0 && tg_mpi.File_get_byte_offset(handle, position, &offset) == MPI_SUCCESS ? offset
                                                                                                  : TG_NONE;
}

static struct access begin(struct tg_call *call, MPI_File handle, enum tg_operation_kind kind,
                           MPI_Offset position, int64_t count, MPI_Datatype type)
{
    struct tg_comm *file = tg_file_enter(call, handle, kind);
    return (struct access){file, kind,
                           file && call->event && count > 0 ? offset_of(file, handle, position) : TG_NONE,
                           count, type};
}

/* A call has a status, a request or neither. A collective that fails is still numbered, since it may have
 * failed on this rank alone. */
static int end(struct tg_call *call, const struct access *access, int result, const MPI_Status *status,
               const MPI_Request *request)
{
    bool succeeded = tg_call_returned(call, result);
    if (!access->file)
        return tg_call_end(call);
    int64_t bytes = succeeded ? tg_bytes_of(access->count, access->type) : 0;
    /* A read stops at the end of the file. */
    if (status && bytes > 0 && (access->kind == TG_IO_READ || access->kind == TG_IO_READ_ALL))
        bytes = TG_MIN(bytes, TG_MAX(tg_status_bytes(status), 0));
    struct tg_operation operation = tg_collective(access->kind, TG_NONE, bytes);
    operation.sequence = TG_NONE;
    if (request && succeeded)
        tg_operation_post(call, access->file, operation, *request);
    else
        tg_operation_run(call, access->file, operation, NULL);
    return tg_file_leave(call, access->file, access->offset);
}

#define AT_PARAMETERS MPI_File file, MPI_Offset at
#define AT_ARGUMENTS file, at
#define AT_POSITION TG_MAX(at, SHARED_POINTER)
#define OWN_PARAMETERS MPI_File file
#define OWN_ARGUMENTS file
#define OWN_POSITION OWN_POINTER
#define SHARED_PARAMETERS MPI_File file
#define SHARED_ARGUMENTS file
#define SHARED_POSITION SHARED_POINTER

/* `place` is AT, OWN or SHARED. */
#define PARAMETERS(place, pointer) place##_PARAMETERS, pointer data, tg_count count, MPI_Datatype type
#define ARGUMENTS(place) place##_ARGUMENTS, data, count, type
#define BEGIN(place, kind) begin(call, file, kind, place##_POSITION, count, type)

#define BLOCKING(function, place, pointer, kind) \
    TG_RARE_WRAPPER(function, (PARAMETERS(place, pointer), MPI_Status * status), (ARGUMENTS(place), status)) \
    { \
        struct access access = BEGIN(place, kind); \
        MPI_Status own, *used = TG_STATUS_OR(&own, call, status); \
        return end(call, &access, real(ARGUMENTS(place), used), used, NULL); \
    }

#define IMMEDIATE(function, place, pointer, kind) \
    TG_RARE_WRAPPER(function, (PARAMETERS(place, pointer), MPI_Request * request), \
                    (ARGUMENTS(place), request)) \
    { \
        struct access access = BEGIN(place, kind); \
        return end(call, &access, real(ARGUMENTS(place), request), NULL, request); \
    }

#define SPLIT(function, place, pointer, kind) \
    TG_RARE_WRAPPER(function, (PARAMETERS(place, pointer)), (ARGUMENTS(place))) \
    { \
        struct access access = BEGIN(place, kind); \
        return end(call, &access, real(ARGUMENTS(place)), NULL, NULL); \
    }

#define WRAP_ALL(verb, pointer, independent, collective) \
    BLOCKING(MPI_File_##verb, OWN, pointer, independent) \
    BLOCKING(MPI_File_##verb##_at, AT, pointer, independent) \
    BLOCKING(MPI_File_##verb##_shared, SHARED, pointer, independent) \
    BLOCKING(MPI_File_##verb##_all, OWN, pointer, collective) \
    BLOCKING(MPI_File_##verb##_at_all, AT, pointer, collective) \
    BLOCKING(MPI_File_##verb##_ordered, SHARED, pointer, collective) \
    IMMEDIATE(MPI_File_i##verb, OWN, pointer, independent) \
    IMMEDIATE(MPI_File_i##verb##_at, AT, pointer, independent) \
    IMMEDIATE(MPI_File_i##verb##_shared, SHARED, pointer, independent) \
    IMMEDIATE(MPI_File_i##verb##_all, OWN, pointer, collective) \
    IMMEDIATE(MPI_File_i##verb##_at_all, AT, pointer, collective) \
    SPLIT(MPI_File_##verb##_all_begin, OWN, pointer, collective) \
    SPLIT(MPI_File_##verb##_at_all_begin, AT, pointer, collective) \
    SPLIT(MPI_File_##verb##_ordered_begin, SHARED, pointer, collective)

WRAP_ALL(read, void *, TG_IO_READ, TG_IO_READ_ALL)
WRAP_ALL(write, const void *, TG_IO_WRITE, TG_IO_WRITE_ALL)
