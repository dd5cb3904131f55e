#include "formats/import/scratch.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "core/files.h"
#include "core/log.h"

static void fail(struct tg_scratch *scratch)
{
    tg_log("cannot keep a working file in %s: %s", scratch->folder, strerror(errno));
    scratch->has_failed = true;
}

static bool create(struct tg_scratch *scratch)
{
    struct tg_path path = tg_path_format("%s/.tracegather-XXXXXX", scratch->folder);
    scratch->file = mkostemp(path.text, O_CLOEXEC);
    scratch->is_open = scratch->file >= 0;
    return scratch->is_open && unlink(path.text) == 0;
}

struct tg_extent tg_scratch_append(struct tg_scratch *scratch, const void *data, size_t size)
{
    struct tg_extent extent = {scratch->size, size};
    scratch->size += size;
    if (!scratch->has_failed &&
        !((scratch->is_open || create(scratch)) && tg_write_at(scratch->file, data, size, extent.offset)))
        fail(scratch);
    return extent;
}

bool tg_scratch_read(struct tg_scratch *scratch, struct tg_extent extent, void *data)
{
    if (!scratch->has_failed && !tg_read_at(scratch->file, data, extent.size, extent.offset))
        fail(scratch);
    return !scratch->has_failed;
}

void tg_scratch_close(struct tg_scratch *scratch)
{
    if (scratch->is_open)
        close(scratch->file);
    scratch->is_open = false;
}
