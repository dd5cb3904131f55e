#include "formats/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "core/array.h"
#include "core/log.h"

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
    if (!tg_make_folders(tg_path_folder(path).text))
        return -1;
    output->unfinished = tg_path_format("%s.%d.tmp", output->path.text, getpid());
    return open(output->unfinished.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
}

struct tg_output *tg_output_open(const char *path)
{
    struct tg_output *output = tg_allocate(1, sizeof *output);
    output->path = tg_path_format("%s", path);
    int file = open_file(output, path);
    if (file < 0) {
        tg_log("cannot write %s: %s", path, strerror(errno));
        free(output);
        return NULL;
    }
    const char *ending = strrchr(path, '.');
    output->stream = gzdopen(file, ending && strcmp(ending, ".gz") == 0 ? "wb1" : "wbT");
    if (!output->stream)
        tg_out_of_memory();
    return output;
}

static void put(struct tg_output *output, const void *data, size_t size)
{
    output->spilled += size;
    if (!output->error && gzfwrite(data, 1, size, output->stream) != size)
        output->error = errno ? errno : EIO;
}

void tg_output_spill(struct tg_output *output, const void *data, size_t size)
{
    put(output, output->buffer, output->used);
    put(output, data, size);
    output->used = 0;
}

bool tg_output_close(struct tg_output *output, bool keep)
{
    put(output, output->buffer, output->used);
    if (gzclose(output->stream) != Z_OK && !output->error)
        output->error = errno ? errno : EIO;
    bool renames = output->unfinished.text[0];
    if (keep && renames && !output->error && rename(output->unfinished.text, output->path.text) != 0)
        output->error = errno;
    if (output->error)
        keep = tg_fail("cannot write %s: %s", output->path.text, strerror(output->error));
    if (!keep && renames)
        unlink(output->unfinished.text);
    free(output);
    return keep;
}
