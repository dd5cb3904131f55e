#include "export/output/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/array.h"
#include "core/log.h"
#include "export/output/gzip.h"
#include "work/progress.h"
#include "work/unfinished.h"

static int open_file(struct tg_output *output, const char *path)
{
    struct stat status;
    if (strcmp(path, "-") == 0)
        return dup(STDOUT_FILENO);
    /* A device, a pipe or a link to one is written in place: renaming would replace it. */
    bool exists = stat(path, &status) == 0;
    if (exists && (!S_ISREG(status.st_mode) || strcmp(path, "/dev/stdout") == 0))
        return open(path, O_WRONLY | O_CLOEXEC);
    if (exists && !realpath(path, output->path.text))
        return -1;
    output->unfinished = tg_path_format("%s.%d.tmp", output->path.text, getpid());
    tg_unfinished_lock();
    int file = tg_make_folders(tg_path_folder(path).text)
                   ? open(output->unfinished.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)
                   : -1;
    if (file >= 0)
        tg_unfinished_add(output->unfinished.text);
    tg_unfinished_unlock();
    return file;
}

struct tg_output *tg_output_open(const char *path)
{
    struct tg_output *output = tg_allocate(1, sizeof *output);
    output->path = tg_path_format("%s", path);
    output->file = open_file(output, path);
    if (output->file < 0) {
        tg_log("cannot write %s: %s", path, strerror(errno));
        free(output);
        return NULL;
    }
    if (isatty(output->file))
        tg_progress_end();
    const char *ending = strrchr(path, '.');
    output->gzip = ending && strcmp(ending, ".gz") == 0 ? tg_gzip_start() : NULL;
    return output;
}

static void put(struct tg_output *output, const char *data, size_t size, bool is_last)
{
    output->spilled += size;
    if (output->gzip && !output->error) {
        const struct tg_bytes *packed = tg_gzip_pack(output->gzip, data, size, is_last);
        data = packed->items;
        size = packed->count;
    }
    for (size_t done = 0; done < size && !output->error;) {
        ssize_t count = write(output->file, data + done, size - done);
        output->error = count < 0 && errno != EINTR ? errno : 0;
        done += count > 0 ? (size_t)count : 0;
    }
}

void tg_output_spill(struct tg_output *output, const void *data, size_t size)
{
    size_t done = 0;
    do {
        put(output, output->buffer, output->used, false);
        output->used = TG_MIN(size - done, sizeof output->buffer);
        memcpy(output->buffer, (const char *)data + done, output->used);
        done += output->used;
    } while (done < size);
}

bool tg_output_close(struct tg_output *output, bool keep)
{
    put(output, output->buffer, output->used, true);
    if (output->gzip)
        tg_gzip_free(output->gzip);
    if (close(output->file) != 0 && !output->error)
        output->error = errno;
    bool renames = output->unfinished.text[0];
    if (keep && renames && !output->error && rename(output->unfinished.text, output->path.text) != 0)
        output->error = errno;
    if (output->error)
        keep = tg_fail("cannot write %s: %s", output->path.text, strerror(output->error));
    if (!keep && renames)
        unlink(output->unfinished.text);
    tg_unfinished_lock();
    tg_unfinished_forget(output->unfinished.text);
    tg_unfinished_unlock();
    free(output);
    return keep;
}
