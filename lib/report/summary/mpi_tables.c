#include <stdio.h>
#include <string.h>

#include "report/phrases.h"
#include "report/summary/layout.h"
#include "report/summary/mpi_output.h"

/* These are the widths of names, in bytes. */
enum {
    HOST_WIDTH = 28,
    FILE_WIDTH = 60,
};

static int64_t or_none(int64_t value)
{
    return value > 0 ? value : TG_NONE;
}

static bool read_share(const struct tg_rank_summary *rank, int64_t *values)
{
    const int64_t *figures = rank->mpi.figures;
    int64_t row[] = {figures[TG_MPI_SPAN],
                     figures[TG_MPI_INSIDE],
                     tg_per_mille(figures[TG_MPI_INSIDE], figures[TG_MPI_SPAN]),
                     figures[TG_MPI_CALLS],
                     or_none(figures[TG_MPI_INIT]),
                     or_none(figures[TG_MPI_FINALIZE])};
    memcpy(values, row, sizeof row);
    return rank->mpi.uses_mpi;
}

static bool read_waits(const struct tg_rank_summary *rank, int64_t *values)
{
    const int64_t *figures = rank->mpi.figures;
    int64_t row[] = {figures[TG_MPI_LATE_SENDER],
                     figures[TG_MPI_LATE_RECEIVER],
                     figures[TG_MPI_COLLECTIVE_WAIT],
                     figures[TG_MPI_UNCLEAR],
                     figures[TG_MPI_IO],
                     figures[TG_MPI_OTHER]};
    memcpy(values, row, sizeof row);
    return figures[TG_MPI_CALLS] > 0;
}

static bool read_messages(const struct tg_rank_summary *rank, int64_t *values)
{
    struct tg_amount sent = rank->traffic.sent, received = rank->traffic.received;
    int64_t row[] = {sent.count, sent.bytes, received.count, received.bytes};
    memcpy(values, row, sizeof row);
    return sent.count + received.count > 0;
}

static bool read_io(const struct tg_rank_summary *rank, int64_t *values)
{
    struct tg_access_sums reads = rank->io.of[TG_ACCESS_READ], writes = rank->io.of[TG_ACCESS_WRITE];
    int64_t row[] = {reads.count,
                     reads.bytes,
                     reads.total,
                     writes.count,
                     writes.bytes,
                     writes.total,
                     rank->io.of[TG_ACCESS_OTHER].total};
    memcpy(values, row, sizeof row);
    return tg_has_io(&rank->io);
}

static const struct tg_rank_table share_table = {"Time in MPI, between MPI_Init and MPI_Finalize",
                                                 read_share,
                                                 {{"span", TG_UNIT_TIME},
                                                  {"in MPI", TG_UNIT_TIME},
                                                  {"MPI %", TG_UNIT_PER_MILLE},
                                                  {"calls", TG_UNIT_COUNT},
                                                  {"MPI_Init", TG_UNIT_TIME},
                                                  {"MPI_Finalize", TG_UNIT_TIME}}};

static const struct tg_rank_table wait_table = {"Where the time in MPI goes",
                                                read_waits,
                                                {{"late sender", TG_UNIT_TIME},
                                                 {"late receiver", TG_UNIT_TIME},
                                                 {"collective wait", TG_UNIT_TIME},
                                                 {"unclear", TG_UNIT_TIME},
                                                 {"I/O", TG_UNIT_TIME},
                                                 {"other", TG_UNIT_TIME}}};

static const struct tg_rank_table message_table = {"Messages and one-sided transfers",
                                                   read_messages,
                                                   {{"sent", TG_UNIT_COUNT},
                                                    {"bytes", TG_UNIT_BYTES},
                                                    {"received", TG_UNIT_COUNT},
                                                    {"bytes", TG_UNIT_BYTES}}};

static const struct tg_rank_table io_table = {"MPI-IO",
                                              read_io,
                                              {{"reads", TG_UNIT_COUNT},
                                               {"bytes", TG_UNIT_BYTES},
                                               {"time", TG_UNIT_TIME},
                                               {"writes", TG_UNIT_COUNT},
                                               {"bytes", TG_UNIT_BYTES},
                                               {"time", TG_UNIT_TIME},
                                               {"other time", TG_UNIT_TIME}}};

static void print_sizes(const struct tg_traffic *traffic)
{
    static const struct tg_table_column columns[] = {{"at least", TG_UNIT_BYTES},
                                                     {"below", TG_UNIT_BYTES},
                                                     {"count", TG_UNIT_COUNT},
                                                     {"share", TG_UNIT_PER_MILLE},
                                                     {"bytes", TG_UNIT_BYTES},
                                                     {"share", TG_UNIT_PER_MILLE},
                                                     {NULL}};
    if (traffic->total.count == 0)
        return;
    puts("Message sizes");
    tg_print_headings(columns);
    putchar('\n');
    for (int size_class = 0; size_class < TG_SIZE_CLASSES; size_class++) {
        struct tg_amount amount = traffic->sizes[size_class];
        if (amount.count == 0)
            continue;
        tg_print_cells(columns, (int64_t[]){tg_smallest_in_class(size_class),
                                            tg_saturated_sum(tg_largest_in_class(size_class), 1),
                                            amount.count, tg_per_mille(amount.count, traffic->total.count),
                                            amount.bytes, tg_per_mille(amount.bytes, traffic->total.bytes)});
        putchar('\n');
    }
    putchar('\n');
}

/* Paths and host names often differ only at their ends, so a long one loses its middle. */
static struct tg_phrase name_for_terminal(const struct tg_names *names, uint32_t id, size_t width)
{
    struct tg_bytes storage = {0};
    struct tg_phrase name = tg_shorten(tg_text_for_terminal(tg_names_get(names, id), &storage), width);
    free(storage.items);
    return name;
}

static void end_list(size_t count)
{
    if (count > TG_TABLE_ROWS)
        printf("   ... and %zu more\n", count - TG_TABLE_ROWS);
    putchar('\n');
}

/* `hosts` is NULL for pairs of ranks. */
static void print_pairs(const struct tg_pair_volumes *pairs, const struct tg_names *hosts)
{
    static const struct tg_table_column columns[] = {
        {"bytes", TG_UNIT_BYTES},   {"count", TG_UNIT_COUNT},           {"mean size", TG_UNIT_BYTES},
        {"GB/s", TG_UNIT_GB_PER_S}, {"bytes timed", TG_UNIT_PER_MILLE}, {NULL}};
    if (pairs->count == 0)
        return;
    printf("Messages by pair of %s\n", hosts ? "hosts" : "ranks");
    tg_print_headings(columns);
    puts("  from -> to");
    for (size_t i = 0; i < pairs->count && i < TG_TABLE_ROWS; i++) {
        const struct tg_pair_volume *pair = &pairs->items[i];
        const struct tg_volume *volume = &pair->volume;
        tg_print_cells(columns, (int64_t[]){volume->bytes, volume->count, volume->bytes / volume->count,
                                            tg_volume_bandwidth(volume),
                                            tg_per_mille(volume->timed_bytes, volume->bytes)});
        if (hosts)
            printf("  %s -> %s\n", name_for_terminal(hosts, (uint32_t)pair->from, HOST_WIDTH).text,
                   name_for_terminal(hosts, (uint32_t)pair->to, HOST_WIDTH).text);
        else
            printf("  %d -> %d\n", pair->from, pair->to);
    }
    end_list(pairs->uncut_count);
}

static void print_files(const struct tg_file_io *io)
{
    static const struct tg_table_column columns[] = {{"total", TG_UNIT_TIME},
                                                     {"ranks", TG_UNIT_COUNT},
                                                     {"read", TG_UNIT_BYTES},
                                                     {"GB/s", TG_UNIT_GB_PER_S},
                                                     {"written", TG_UNIT_BYTES},
                                                     {"GB/s", TG_UNIT_GB_PER_S},
                                                     {NULL}};
    if (io->files.count == 0)
        return;
    puts("Files");
    tg_print_headings(columns);
    puts("  name");
    for (size_t i = 0; i < io->files.count && i < TG_TABLE_ROWS; i++) {
        const struct tg_file_row *file = &io->files.items[i];
        struct tg_access_sums reads = file->sums.of[TG_ACCESS_READ], writes = file->sums.of[TG_ACCESS_WRITE];
        tg_print_cells(columns, (int64_t[]){tg_io_time(&file->sums), file->ranks, reads.bytes,
                                            tg_bandwidth((double)reads.bytes, reads.transfer), writes.bytes,
                                            tg_bandwidth((double)writes.bytes, writes.transfer)});
        printf("  %s\n", name_for_terminal(&io->names, file->name, FILE_WIDTH).text);
    }
    end_list(io->files.count);
}

bool tg_print_mpi_tables(const struct tg_summary *summary)
{
    const struct tg_traffic *traffic = &summary->traffic;
    tg_print_rank_table(summary, &share_table);
    tg_print_rank_table(summary, &wait_table);
    tg_print_rank_table(summary, &message_table);
    print_sizes(traffic);
    print_pairs(&traffic->rank_pairs, NULL);
    print_pairs(&traffic->host_pairs, &traffic->hosts);
    tg_print_rank_table(summary, &io_table);
    print_files(&summary->io);
    return summary->mpi_ranks > 0 || traffic->total.count > 0;
}
