#include "import/scratch.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "core/files.h"
#include "core/log.h"
#include "work/unfinished.h"

/* The lock keeps Ctrl-C from leaving the file's name behind, and two threads from creating two files. */
static bool create(struct tg_scratch *scratch)
{
    struct tg_path path = tg_path_format("%s/.tracegather-XXXXXX", scratch->folder);
    tg_unfinished_lock();
    bool is_made = scratch->is_open;
    if (!is_made) {
        scratch->file = mkostemp(path.text, O_CLOEXEC);
        scratch->is_open = scratch->file >= 0;
        is_made = scratch->is_open && unlink(path.text) == 0;
    }
    tg_unfinished_unlock();
    return is_made;
}

struct tg_scratch_extent tg_scratch_append(struct tg_scratch *scratch, const void *data, size_t size)
{
    struct tg_scratch_extent extent = {atomic_fetch_add(&scratch->size, size), size};
    if (!scratch->error &&
        !((scratch->is_open || create(scratch)) && tg_write_at(scratch->file, data, size, extent.offset)))
        scratch->error = errno;
    return extent;
}

bool tg_scratch_read(struct tg_scratch *scratch, struct tg_scratch_extent extent, void *data)
{
    if (!scratch->error && !tg_read_at(scratch->file, data, extent.size, extent.offset))
        scratch->error = errno;
    return !scratch->error;
}

bool tg_scratch_check(const struct tg_scratch *scratch)
{
    return !scratch->error ||
           tg_fail("cannot keep a working file in %s: %s", scratch->folder, strerror(scratch->error));
}

void tg_scratch_close(struct tg_scratch *scratch)
{
    if (scratch->is_open)
        close(scratch->file);
    scratch->is_open = false;
}
