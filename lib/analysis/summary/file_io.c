#include "analysis/summary/file_io.h"

#include "analysis/summary/tally.h"

static enum tg_access access_of(enum tg_operation_kind kind)
{
    if (kind == TG_IO_READ || kind == TG_IO_READ_ALL)
        return TG_ACCESS_READ;
    return kind == TG_IO_WRITE || kind == TG_IO_WRITE_ALL ? TG_ACCESS_WRITE : TG_ACCESS_OTHER;
}

static const char *name_of_file(const struct tg_item *call)
{
    const struct tg_arg *file = tg_find_arg(call->batch, call->event, TG_KEY_FILE, TG_ARG_TEXT);
    return file ? tg_batch_string(call->batch, file->value) : "(unknown)";
}

static uint32_t file_of(struct tg_file_io *io, const struct tg_item *call)
{
    uint32_t id = tg_names_add(&io->names, name_of_file(call));
    if (id == io->files.count)
        TG_APPEND(io->files, (struct tg_file_row){id});
    return id;
}

static void add_operation(struct tg_io_sums *sums, const struct tg_endpoint *endpoint, int64_t end)
{
    for (int access = 0; sums->rank_plus_one != endpoint->rank + 1 && access < TG_ACCESS_COUNT; access++)
        sums->until[access] = INT64_MIN;
    sums->rank_plus_one = endpoint->rank + 1;
    enum tg_access access = access_of(endpoint->kind);
    struct tg_access_sums *own = &sums->of[access];
    own->count++;
    if (access != TG_ACCESS_OTHER)
        own->bytes = tg_saturated_sum(own->bytes, TG_MAX(endpoint->bytes, 0));
    own->total = tg_saturated_sum(own->total, tg_cover(&sums->until[access], endpoint->posted, end));
}

void tg_file_io_add(struct tg_file_io *io, struct tg_io_sums *of_rank, const struct tg_arrivals *arrivals,
                    const struct tg_item *call)
{
    for (uint32_t i = 0; i < call->event->operation_count; i++) {
        const struct tg_operation *operation =
            &call->batch->operations.items[call->event->first_operation + i];
        if (!tg_is_io(operation->kind) || !(operation->phase & TG_POSTS))
            continue;
        uint32_t index = tg_endpoints_of_event(arrivals->matching, call)[i], file = file_of(io, call);
        const struct tg_endpoint *endpoint = &arrivals->matching->endpoints.items[index];
        /* An operation that outlasts the selection counts with the call that posted it. */
        int64_t end = TG_MAX(endpoint->left, tg_event_end(call->event));
        struct tg_file_row *row = &io->files.items[file];
        if (row->sums.rank_plus_one != endpoint->rank + 1)
            row->ranks++;
        add_operation(&row->sums, endpoint, end);
        add_operation(of_rank, endpoint, end);
        TG_APPEND(io->transfers, (struct tg_io_transfer){tg_wait_end(arrivals, index), end, file,
                                                         access_of(endpoint->kind)});
    }
}

static int by_file_and_time(const void *left, const void *right)
{
    const struct tg_io_transfer *a = left, *b = right;
    return a->file != b->file       ? TG_COMPARE(a->file, b->file)
           : a->access != b->access ? TG_COMPARE(a->access, b->access)
                                    : TG_COMPARE(a->begin, b->begin);
}

int64_t tg_io_time(const struct tg_io_sums *sums)
{
    int64_t time = 0;
    for (int access = 0; access < TG_ACCESS_COUNT; access++)
        time = tg_saturated_sum(time, sums->of[access].total);
    return time;
}

static int longest_first(const void *left, const void *right)
{
    const struct tg_file_row *a = left, *b = right;
    int order = TG_COMPARE(tg_io_time(&b->sums), tg_io_time(&a->sums));
    return order ? order : TG_COMPARE(a->name, b->name);
}

void tg_file_io_finish(struct tg_file_io *io)
{
    TG_SORT(io->transfers, by_file_and_time);
    int64_t until = INT64_MIN;
    for (size_t i = 0; i < io->transfers.count; i++) {
        const struct tg_io_transfer *transfer = &io->transfers.items[i];
        if (i > 0 && (transfer->file != transfer[-1].file || transfer->access != transfer[-1].access))
            until = INT64_MIN;
        io->files.items[transfer->file].sums.of[transfer->access].transfer +=
            tg_cover(&until, transfer->begin, transfer->end);
    }
    TG_SORT(io->files, longest_first);
}

void tg_file_io_free(struct tg_file_io *io)
{
    tg_names_free(&io->names);
    free(io->files.items);
    free(io->transfers.items);
}
