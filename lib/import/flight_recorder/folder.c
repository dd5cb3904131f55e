#include "import/flight_recorder/folder.h"

#include <inttypes.h>
#include <string.h>

#include "core/log.h"
#include "import/flight_recorder/dump.h"
#include "import/flight_recorder/files.h"

struct search {
    struct tg_dump_files files;
    struct tg_dump_reading *readings; /* Each file has one. */
    struct tg_map shapes;             /* It has the shapes of the dumps' names. */
    struct tg_bytes storage[2];
};

/* A message may name two files, and each needs its own storage. */
static const char *shown_path(struct search *search, const struct tg_dump_file *file, int which)
{
    return tg_text_for_terminal(file->path, &search->storage[which]);
}

bool tg_may_name_dumps(const char *path)
{
    char start[2] = "";
    if (tg_has_file_type(path, S_IFREG))
        tg_read_start_of(path, start, sizeof start);
    return tg_has_file_type(path, S_IFDIR) || (*start && strchr("\x80\x1f{", *start));
}

static void read_files(struct search *search, struct tg_dumps *dumps)
{
    struct tg_group_table table = {dumps};
    search->readings = tg_allocate(search->files.count, sizeof *search->readings);
    for (size_t i = 0; i < search->files.count; i++) {
        const struct tg_dump_file *file = &search->files.items[i];
        search->readings[i] = tg_read_dump(&table, file->path, file->rank);
        if (search->readings[i].outcome == TG_IS_DUMP)
            tg_map_add(&search->shapes, file->shape);
    }
    tg_map_free(&table.by_key);
}

/* A file that cannot be read is a rank's dump only if it is named like those that can. */
static void account_for(struct search *search, const struct tg_dump_file *file,
                        const struct tg_dump_reading *reading, struct tg_dumps *dumps)
{
    const char *path = shown_path(search, file, 0);
    if (file->rank == TG_NONE) {
        dumps->has_rejected_files = dumps->has_rejected_files || reading->outcome == TG_IS_MISNAMED;
        tg_log("skipped %s: its name has no rank", path);
        return;
    }
    bool is_of_rank = tg_map_find(&search->shapes, file->shape) != NULL;
    bool is_rejected = reading->outcome == TG_IS_DAMAGED || (is_of_rank && reading->outcome != TG_IS_EMPTY);
    dumps->has_rejected_files = dumps->has_rejected_files || is_rejected;
    if (is_of_rank)
        tg_add_dumped_ranks(dumps, (size_t)file->rank + 1);
    if (is_of_rank && is_rejected && dumps->ranks.items[file->rank].state != TG_DUMP_READ)
        dumps->ranks.items[file->rank].state = TG_DUMP_UNREADABLE;
    if (reading->outcome == TG_IS_EMPTY)
        tg_log("%s is empty", path);
    else if (reading->failed_at != TG_NONE)
        tg_log("cannot read %s: %s, at byte %" PRId64, path, reading->failure, reading->failed_at);
    else
        tg_log("%s %s: %s", is_rejected ? "cannot read" : "skipped", path, reading->failure);
}

/* Only its name tells whose a dump is. If one name is wrong, those that happen to fit may be wrong too. */
static bool check_names(struct search *search)
{
    int previous_rank = TG_NONE;
    size_t previous = 0;
    for (size_t i = 0; i < search->files.count; i++) {
        const struct tg_dump_file *file = &search->files.items[i];
        if (search->readings[i].outcome == TG_IS_MISNAMED && file->rank != TG_NONE)
            return tg_fail("%s is named as rank %d, which is no member of its process groups; "
                           "name each dump like rank_N, with its rank in the whole job",
                           shown_path(search, file, 0), file->rank);
        if (search->readings[i].outcome != TG_IS_DUMP)
            continue;
        if (file->rank == previous_rank)
            return tg_fail("%s and %s are both dumps of rank %d; name one file to read those named like it",
                           shown_path(search, &search->files.items[previous], 0), shown_path(search, file, 1),
                           file->rank);
        previous_rank = file->rank;
        previous = i;
    }
    return true;
}

/* Moves the dumps that were read into the job. */
static bool gather_ranks(struct search *search, struct tg_dumps *dumps)
{
    bool has_dump = false, has_operations = false;
    for (size_t i = 0; i < search->files.count; i++) {
        const struct tg_dump_file *file = &search->files.items[i];
        struct tg_dump_reading *reading = &search->readings[i];
        if (reading->outcome != TG_IS_DUMP) {
            account_for(search, file, reading, dumps);
            continue;
        }
        tg_add_dumped_ranks(dumps, (size_t)file->rank + 1);
        dumps->ranks.items[file->rank] = reading->rank;
        has_dump = true;
        has_operations = has_operations || reading->rank.shown_group || reading->rank.has_statuses;
        reading->rank = (struct tg_dumped_rank){0};
    }
    if (!has_dump)
        return tg_fail("%s has no Flight Recorder dump that can be read", search->files.folder.text);
    return has_operations ||
           tg_fail("the dumps in %s hold no operations; TORCH_FR_BUFFER_SIZE=2000 turns the recorder on",
                   search->files.folder.text);
}

static void make_snapshot(struct search *search, struct tg_dumps *dumps, struct tg_snapshot *snapshot)
{
    tg_complete_dumped_groups(dumps);
    *snapshot = (struct tg_snapshot){.world_size = (int)dumps->ranks.count,
                                     .states = tg_allocate(dumps->ranks.count, sizeof *snapshot->states),
                                     .answered = tg_allocate(dumps->ranks.count, sizeof *snapshot->answered),
                                     .dumps = dumps};
    for (size_t i = 0; i < search->files.count; i++) {
        int rank = search->files.items[i].rank;
        if (search->readings[i].state && dumps->ranks.items[rank].state == TG_DUMP_READ) {
            tg_snapshot_put(snapshot, rank, search->readings[i].state);
            search->readings[i].state = NULL;
        }
    }
}

static void free_search(struct search *search)
{
    for (size_t i = 0; i < search->files.count; i++) {
        tg_dumped_rank_free(&search->readings[i].rank);
        if (search->readings[i].state)
            tg_state_free(search->readings[i].state);
        free(search->readings[i].state);
    }
    free(search->readings);
    tg_dump_files_free(&search->files);
    free(search->storage[0].items);
    free(search->storage[1].items);
    tg_map_free(&search->shapes);
}

bool tg_read_dumps(struct tg_snapshot *snapshot, const char *path)
{
    struct search search = {0};
    if (!tg_list_dump_files(&search.files, path))
        return false;
    struct tg_dumps *dumps = tg_allocate(1, sizeof *dumps);
    dumps->has_rejected_files = search.files.is_incomplete;
    read_files(&search, dumps);
    bool is_read = check_names(&search) && gather_ranks(&search, dumps);
    if (is_read)
        make_snapshot(&search, dumps, snapshot);
    else
        tg_dumps_free(dumps);
    free_search(&search);
    return is_read;
}
