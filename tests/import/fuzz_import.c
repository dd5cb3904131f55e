/* Whatever the files hold, the importer either refuses them or writes a trace that reads back whole. */
#include "fuzz_import.h"

#include <stdio.h>
#include <string.h>

#include "import/import.h"
#include "store/load.h"

enum {
    MAX_FILES = 4,
    MAX_WORLD_SIZE = 4096, /* A larger world only makes a run slow. */
};

static void write_files(const char *folder, const uint8_t *data, size_t size)
{
    for (int rank = 0; rank < MAX_FILES; rank++) {
        const uint8_t *end = size ? memchr(data, '\f', size) : NULL;
        size_t length = end ? (size_t)(end - data) : size;
        FILE *file = fopen(tg_path_format("%s/rank%d.json", folder, rank).text, "w");
        if (!file || fwrite(data, 1, length, file) != length || fclose(file) != 0)
            abort();
        if (!end)
            break;
        data += length + 1;
        size -= length + 1;
    }
}

static void read_back(const char *path, const struct tg_job *job)
{
    struct tg_trace *trace = tg_trace_open(path);
    if (!trace)
        abort();
    int64_t events = 0;
    for (size_t i = 0; i < job->rank_traces.count; i++)
        events += job->rank_traces.items[i].events;
    struct tg_batch batch = {0};
    for (int rank = 0; rank < trace->world_size; rank++) {
        for (size_t i = 0; i < trace->ranks[rank].batch_count; i++) {
            if (!tg_trace_load(trace, &trace->ranks[rank].batches[i], NULL, &batch))
                abort();
            events -= (int64_t)batch.events.count;
        }
    }
    if (events != 0)
        abort();
    tg_batch_free(&batch);
    tg_trace_close(trace);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct tg_path folder =
        tg_path_format("%s/fuzz-import-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    if (!mkdtemp(folder.text))
        abort();
    write_files(folder.text, data, size);
    struct tg_path output = tg_path_format("%s/trace.h5", folder.text);
    struct tg_import_files files = {0};
    struct tg_job job = {.scratch.folder = folder.text};
    if (tg_find_import_files(&files, (char *[]){folder.text}, 1, output.text) &&
        tg_import_read(&job, &files, &(struct tg_team){0}) && job.world_size <= MAX_WORLD_SIZE) {
        if (!tg_import_write(&job, output.text, "fuzz"))
            abort();
        read_back(output.text, &job);
    }
    tg_import_free(&job);
    tg_import_files_free(&files);
    tg_remove_folder(folder.text);
    return 0;
}
