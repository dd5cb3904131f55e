#include "report/summary/mpi_output.h"

#define KEY(enumerator, key) key,

/* Opens an object on a line of its own. If there is nothing to put in it, writes null and returns false. */
static bool open_or_null(struct tg_json *json, const char *key, bool exists)
{
    if (exists)
        tg_json_new_line(json);
    return tg_json_open_or_null(json, key, exists);
}

static void open_row(struct tg_json *json)
{
    tg_json_new_line(json);
    tg_json_open(json, NULL, '{');
}

static void write_time(struct tg_json *json, const int64_t *figures, bool uses_mpi)
{
    static const char *const keys[] = {TG_MPI_FIGURES(KEY)};
    if (!open_or_null(json, "mpi", uses_mpi))
        return;
    for (int figure = 0; figure < TG_MPI_FIGURE_COUNT; figure++)
        tg_json_integer(json, keys[figure], figures[figure]);
    tg_json_close(json, '}');
}

static void write_accesses(struct tg_json *json, const struct tg_io_sums *sums, bool of_file)
{
    static const char *const keys[] = {TG_ACCESSES(KEY)};
    for (int access = 0; access < TG_ACCESS_COUNT; access++) {
        const struct tg_access_sums *own = &sums->of[access];
        tg_json_open(json, keys[access], '{');
        tg_json_integer(json, "count", own->count);
        tg_json_integer(json, "total_ns", own->total);
        if (access != TG_ACCESS_OTHER)
            tg_json_integer(json, "bytes", own->bytes);
        if (access != TG_ACCESS_OTHER && of_file) {
            tg_json_integer(json, "transfer_ns", own->transfer);
            tg_json_optional(json, "bytes_per_s", tg_bandwidth((double)own->bytes, own->transfer));
        }
        tg_json_close(json, '}');
    }
}

void tg_write_mpi_of_rank(struct tg_json *json, const struct tg_rank_summary *rank)
{
    const struct tg_rank_traffic *traffic = &rank->traffic;
    write_time(json, rank->mpi.figures, rank->mpi.uses_mpi);
    if (open_or_null(json, "messages", traffic->sent.count + traffic->received.count > 0)) {
        tg_json_integer(json, "sent", traffic->sent.count);
        tg_json_integer(json, "sent_bytes", traffic->sent.bytes);
        tg_json_integer(json, "received", traffic->received.count);
        tg_json_integer(json, "received_bytes", traffic->received.bytes);
        tg_json_close(json, '}');
    }
    if (open_or_null(json, "io", tg_has_io(&rank->io))) {
        write_accesses(json, &rank->io, false);
        tg_json_close(json, '}');
    }
}

static void write_volume(struct tg_json *json, const struct tg_volume *volume)
{
    tg_json_integer(json, "count", volume->count);
    tg_json_integer(json, "bytes", volume->bytes);
    tg_json_integer(json, "one_sided_bytes", volume->one_sided_bytes);
    tg_json_integer(json, "timed_bytes", volume->timed_bytes);
    tg_json_integer(json, "transfer_ns", volume->transfer);
    tg_json_optional(json, "bytes_per_s", tg_volume_bandwidth(volume));
}

/* `hosts` is NULL for pairs of ranks. */
static void write_pairs(struct tg_json *json, const struct tg_pair_volumes *pairs,
                        const struct tg_names *hosts)
{
    tg_json_new_line(json);
    tg_json_integer(json, hosts ? "host_pair_count" : "rank_pair_count", (int64_t)pairs->uncut_count);
    tg_json_open(json, hosts ? "host_pairs" : "rank_pairs", '[');
    for (size_t i = 0; i < pairs->count; i++) {
        const struct tg_pair_volume *pair = &pairs->items[i];
        open_row(json);
        if (hosts) {
            tg_json_text(json, "from", tg_names_get(hosts, (uint32_t)pair->from));
            tg_json_text(json, "to", tg_names_get(hosts, (uint32_t)pair->to));
        } else {
            tg_json_integer(json, "from", pair->from);
            tg_json_integer(json, "to", pair->to);
        }
        write_volume(json, &pair->volume);
        tg_json_close(json, '}');
    }
    tg_json_close(json, ']');
}

static void write_traffic(struct tg_json *json, const struct tg_traffic *traffic)
{
    if (!open_or_null(json, "messages", traffic->total.count > 0))
        return;
    write_volume(json, &traffic->total);
    tg_json_open(json, "sizes", '[');
    for (int size_class = 0; size_class < TG_SIZE_CLASSES; size_class++) {
        if (traffic->sizes[size_class].count == 0)
            continue;
        open_row(json);
        tg_json_integer(json, "min_bytes", tg_smallest_in_class(size_class));
        tg_json_integer(json, "max_bytes", tg_largest_in_class(size_class));
        tg_json_integer(json, "count", traffic->sizes[size_class].count);
        tg_json_integer(json, "bytes", traffic->sizes[size_class].bytes);
        tg_json_close(json, '}');
    }
    tg_json_close(json, ']');
    write_pairs(json, &traffic->rank_pairs, NULL);
    write_pairs(json, &traffic->host_pairs, &traffic->hosts);
    tg_json_close(json, '}');
}

static void write_files(struct tg_json *json, const struct tg_file_io *io)
{
    if (!open_or_null(json, "io", io->files.count > 0))
        return;
    tg_json_integer(json, "file_count", (int64_t)io->files.count);
    tg_json_open(json, "top_files", '[');
    for (size_t i = 0; i < io->files.count && i < TG_TOP_ROWS; i++) {
        open_row(json);
        tg_json_text(json, "name", tg_names_get(&io->names, io->files.items[i].name));
        tg_json_integer(json, "ranks", io->files.items[i].ranks);
        write_accesses(json, &io->files.items[i].sums, true);
        tg_json_close(json, '}');
    }
    tg_json_close(json, ']');
    tg_json_close(json, '}');
}

void tg_write_mpi_of_job(struct tg_json *json, const struct tg_summary *summary)
{
    tg_json_integer(json, "mpi_ranks", summary->mpi_ranks);
    write_time(json, summary->mpi, summary->mpi_ranks > 0);
    write_traffic(json, &summary->traffic);
    write_files(json, &summary->io);
}
