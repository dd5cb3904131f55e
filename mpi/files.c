#include "files.h"

struct tg_comm *tg_file_hold(struct tg_call *call, uintptr_t key)
{
    if (!call->followed)
        return NULL;
    tg_calls_lock(call);
    struct tg_comm *file = tg_comm_find(key);
    if (file)
        file->references++;
    tg_calls_unlock(call);
    return file;
}

struct tg_comm *tg_file_enter(struct tg_call *call, MPI_File handle, enum tg_operation_kind kind)
{
    if (tg_operation_class(kind) == TG_CLASS_COLLECTIVE)
        tg_await_collective(call, TG_FILE_KEY(handle), kind, MPI_PROC_NULL, TG_NONE);
    return tg_file_hold(call, TG_FILE_KEY(handle));
}

int tg_file_leave(struct tg_call *call, struct tg_comm *file, int64_t offset)
{
    if (!file)
        return tg_call_end(call);
    struct tg_new_arg args[] = {{TG_KEY_FILE, TG_ARG_TEXT, .text = file->file.name ? file->file.name : ""},
                                {TG_KEY_OFFSET, TG_ARG_INTEGER, offset}};
    call->args = args;
    call->arg_count = offset == TG_NONE ? 1 : 2;
    int result = tg_call_end(call);
    call->args = NULL;
    tg_calls_lock(call);
    tg_comm_release(file);
    tg_calls_unlock(call);
    return result;
}
