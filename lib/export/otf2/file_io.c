#include "export/otf2/file_io.h"

static bool opens_or_closes(const struct tg_endpoint *endpoint)
{
    return endpoint->kind == TG_IO_OPEN || endpoint->kind == TG_IO_CLOSE;
}

/* A read or a write needs no counterpart, but it does need both its ends. */
static bool is_whole_transfer(const struct tg_endpoint *endpoint)
{
    return !opens_or_closes(endpoint) && endpoint->kind != TG_IO_CONTROL && endpoint->posted != TG_UNSEEN &&
           endpoint->left != TG_UNSEEN;
}

void tg_otf2_start_io(const struct tg_otf2_records *records, struct tg_otf2_operation operation)
{
    const struct tg_endpoint *endpoint = tg_otf2_endpoint(records, operation.endpoint);
    if (!(operation.phase & TG_POSTS) || !is_whole_transfer(endpoint))
        return;
    bool reads = endpoint->kind == TG_IO_READ || endpoint->kind == TG_IO_READ_ALL;
    OTF2_IoOperationFlag flags = OTF2_IO_OPERATION_FLAG_NONE;
    if (tg_has_counterpart(endpoint->kind))
        flags |= OTF2_IO_OPERATION_FLAG_COLLECTIVE;
    if (operation.phase == TG_POSTS)
        flags |= OTF2_IO_OPERATION_FLAG_NON_BLOCKING;
    OTF2_EvtWriter_IoOperationBegin(records->writer, NULL, records->time,
                                    tg_otf2_communicator(records, endpoint)->file,
                                    reads ? OTF2_IO_OPERATION_MODE_READ : OTF2_IO_OPERATION_MODE_WRITE, flags,
                                    (uint64_t)endpoint->bytes, operation.endpoint);
}

void tg_otf2_end_io(const struct tg_otf2_records *records, struct tg_otf2_operation operation)
{
    const struct tg_endpoint *endpoint = tg_otf2_endpoint(records, operation.endpoint);
    OTF2_IoHandleRef file = tg_otf2_communicator(records, endpoint)->file;
    if (is_whole_transfer(endpoint) && operation.phase == TG_POSTS)
        OTF2_EvtWriter_IoOperationIssued(records->writer, NULL, records->time, file, operation.endpoint);
    else if (is_whole_transfer(endpoint))
        OTF2_EvtWriter_IoOperationComplete(records->writer, NULL, records->time, file,
                                           (uint64_t)endpoint->bytes, operation.endpoint);
    if (!opens_or_closes(endpoint) || !tg_otf2_is_written(records->communication, endpoint))
        return;
    if (endpoint->kind == TG_IO_OPEN)
        OTF2_EvtWriter_IoCreateHandle(records->writer, NULL, records->time, file, TG_OTF2_ACCESS_MODE,
                                      OTF2_IO_CREATION_FLAG_NONE, OTF2_IO_STATUS_FLAG_NONE);
    else
        OTF2_EvtWriter_IoDestroyHandle(records->writer, NULL, records->time, file);
}
