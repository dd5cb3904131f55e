#include "export/otf2/archive.h"

#include <otf2/OTF2_Pthread_Locks.h>
#include <stdatomic.h>

#include "core/log.h"
#include "work/unfinished.h"

#define ARCHIVE_NAME "traces"

/* A group's definition must fit into one chunk, and takes at most this for each member. */
enum {
    BYTES_FOR_A_MEMBER = 10
};

static _Atomic OTF2_ErrorCode first_error;

/* When a write fails, the library frees that file's buffer and keeps the pointer. A further write would use
 * it, and closing the file would free it again. So a failed archive is left as it is, and stays reachable
 * from here. */
static OTF2_Archive *volatile abandoned;

static OTF2_ErrorCode note_error(void *context, const char *file, uint64_t line, const char *function,
                                 OTF2_ErrorCode error, const char *format, va_list arguments)
{
    (void)context, (void)file, (void)line, (void)function, (void)format, (void)arguments;
    OTF2_ErrorCode none = OTF2_SUCCESS;
    if (error != OTF2_WARNING && error != OTF2_DEPRECATED)
        atomic_compare_exchange_strong(&first_error, &none, error);
    return error;
}

bool tg_otf2_has_failed(void)
{
    return atomic_load_explicit(&first_error, memory_order_relaxed) != OTF2_SUCCESS;
}

static OTF2_FlushType flush_unless_failed(void *context, OTF2_FileType type, OTF2_LocationRef location,
                                          void *writer, bool final)
{
    (void)context, (void)type, (void)location, (void)writer, (void) final;
    return tg_otf2_has_failed() ? OTF2_NO_FLUSH : OTF2_FLUSH;
}

/* The library would hold 128 MiB for each location. When it is refused a second chunk, it writes the first.
 */
static void *allocate_one_chunk(void *context, OTF2_FileType type, OTF2_LocationRef location, void **chunk,
                                uint64_t size)
{
    (void)context, (void)type, (void)location;
    if (*chunk)
        return NULL;
    *chunk = malloc(size);
    if (!*chunk)
        tg_out_of_memory();
    return *chunk;
}

static void free_chunk(void *context, OTF2_FileType type, OTF2_LocationRef location, void **chunk, bool final)
{
    (void)context, (void)type, (void)location, (void) final;
    free(*chunk);
    *chunk = NULL;
}

OTF2_Archive *tg_otf2_open(struct tg_folder *folder, size_t max_group)
{
    /* With no second callback, the library adds no records of its own flushes to the job's events. */
    static const OTF2_FlushCallbacks flushing = {flush_unless_failed, NULL};
    static const OTF2_MemoryCallbacks memory = {allocate_one_chunk, free_chunk};
    first_error = OTF2_SUCCESS;
    OTF2_Error_RegisterCallback(note_error, NULL);
    uint64_t definition_chunk = OTF2_CHUNK_SIZE_MIN;
    while (definition_chunk < BYTES_FOR_A_MEMBER * (max_group + 1024) &&
           definition_chunk < OTF2_CHUNK_SIZE_MAX)
        definition_chunk *= 2;
    OTF2_Archive *archive =
        OTF2_Archive_Open(folder->unfinished.text, ARCHIVE_NAME, OTF2_FILEMODE_WRITE, OTF2_CHUNK_SIZE_MIN,
                          definition_chunk, OTF2_SUBSTRATE_POSIX, OTF2_COMPRESSION_NONE);
    if (archive) {
        OTF2_Archive_SetFlushCallbacks(archive, &flushing, NULL);
        OTF2_Archive_SetMemoryCallbacks(archive, &memory, NULL);
        tg_folder_expect_inner(folder, ARCHIVE_NAME);
        /* This makes the archive's folders, which must not come back after an interruption has removed them.
         */
        tg_unfinished_lock();
        OTF2_Archive_SetSerialCollectiveCallbacks(archive);
        tg_unfinished_unlock();
        OTF2_Pthread_Archive_SetLockingCallbacks(archive, NULL);
        OTF2_Archive_SetCreator(archive, "tracegather");
    }
    if (!tg_otf2_has_failed())
        OTF2_Archive_OpenEvtFiles(archive);
    if (!tg_otf2_has_failed())
        return archive;
    tg_otf2_close(archive, folder);
    return NULL;
}

void tg_otf2_close_events(OTF2_Archive *archive, OTF2_EvtWriter *writer)
{
    if (!tg_otf2_has_failed())
        OTF2_Archive_CloseEvtWriter(archive, writer);
}

bool tg_otf2_close(OTF2_Archive *archive, const struct tg_folder *folder)
{
    if (tg_otf2_has_failed())
        abandoned = archive;
    else
        OTF2_Archive_Close(archive);
    return !tg_otf2_has_failed() ||
           tg_fail("cannot write in %s: %s", folder->path.text, OTF2_Error_GetDescription(first_error));
}
