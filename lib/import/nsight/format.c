/* The SQLite export of Nsight Systems. Its tables are read one after the other and sorted (reader.h). Then
 * each process that is a rank (processes.h) becomes a rank trace. */
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "import/foreign.h"
#include "import/format.h"
#include "import/nsight/cuda.h"
#include "import/nsight/mpi_calls.h"
#include "import/nsight/nvtx.h"
#include "import/nsight/synchronisation.h"
#include "import/report.h"
#include "import/text.h"
#include "work/progress.h"

static const char *describe_other(struct tg_database *database)
{
    static const char *const tables_of_torch_npu[] = {"STRING_IDS", "StepTraceTime", "ClusterStepTraceTime"};
    for (size_t i = 0; i < TG_COUNT(tables_of_torch_npu); i++)
        if (tg_database_has(database, tables_of_torch_npu[i]))
            return TG_TORCH_NPU_DATABASE;
    /* rocprofv3 ends its tables' names with an id of the run. */
    bool is_rocprof = false;
    sqlite3_stmt *query = tg_database_select(database, "sqlite_master", "name", "WHERE name GLOB 'rocpd_*'");
    while (tg_database_next(database, query))
        is_rocprof = true;
    return is_rocprof ? TG_ROCPROF_OUTPUT : "a database, but no export of Nsight Systems";
}

static bool recognises(struct tg_import_probe *probe)
{
    /* To skip an export that is damaged would hide that its ranks are missing. */
    const char *ending = strrchr(probe->file->path, '.');
    bool is_named_so = ending && strcasecmp(ending, ".sqlite") == 0;
    if (!tg_starts_with(probe->head, TG_SQLITE_MAGIC))
        return is_named_so && !tg_starts_with(probe->head, TG_NSIGHT_REPORT_MAGIC);
    if (probe->is_decoded) {
        probe->description = "a gzipped database; unpack it first";
        return false;
    }
    struct tg_database database;
    tg_database_open(&database, probe->file->path);
    bool is_export =
        *database.failure ? is_named_so || probe->is_named : tg_database_has(&database, "StringIds");
    if (!is_export)
        probe->description = *database.failure ? "a damaged database" : describe_other(&database);
    tg_database_close(&database);
    return is_export;
}

/* This is what is followed through the rows of one rank. */
struct rank_reading {
    struct tg_nsight_nccl nccl;
    struct tg_nsight_mpi mpi;
    const struct tg_nsight_process *process;
    uint32_t last_process; /* The last row was of this one. */
};

/* The variables and the file's name describe the process that nsys started, so they can name only one rank.
 */
static struct tg_launched_rank rank_of(const struct tg_nsight_reader *reader,
                                       const struct tg_import_file *file,
                                       const struct tg_nsight_process *process)
{
    const struct tg_nsight_session *session = &reader->session;
    if (process->mpi_rank != TG_NONE || reader->processes.rank_count > 1)
        return (struct tg_launched_rank){process->mpi_rank, TG_NONE};
    if (session->by_launcher.rank != TG_NONE)
        return session->by_launcher;
    return file->rank == TG_NONE || file->rank == session->by_slurm.rank
               ? session->by_slurm
               : (struct tg_launched_rank){file->rank, TG_NONE};
}

static void start_rank(struct tg_nsight_reader *reader, const struct tg_import_task *task,
                       const struct tg_nsight_process *process)
{
    struct tg_launched_rank launched = rank_of(reader, task->file, process);
    struct tg_rank_trace *rank_trace = &reader->builder.rank_trace;
    tg_builder_start(&reader->builder, task->scratch, launched.rank);
    tg_nsight_names_clear(&reader->names);
    tg_map_clear(&reader->devices);
    rank_trace->world_size = launched.rank != TG_NONE ? launched.world_size : TG_NONE;
    rank_trace->base = reader->session.base;
    rank_trace->node = reader->session.node != TG_NONE ? reader->session.node : task->file->rank;
    /* In containers, the processes of several nodes can have one host name and one pid. */
    rank_trace->worker =
        tg_hash_mix(tg_hash_mix(tg_text_key(reader->session.host), process->key), (uint64_t)rank_trace->node);
    rank_trace->lacks_some_mpi_calls = process->calls_mpi;
    memcpy(rank_trace->host, reader->session.host, sizeof rank_trace->host);
    memcpy(rank_trace->lost, process->lost, sizeof rank_trace->lost);
}

/* Returns whether NCCL's calls lacked their communicators. */
static bool finish_rank(struct tg_nsight_reader *reader, struct rank_reading *rank,
                        struct tg_rank_trace *result)
{
    struct tg_rank_trace *rank_trace = &reader->builder.rank_trace;
    if (rank->mpi.communicators.world_size > 0)
        rank_trace->world_size = rank->mpi.communicators.world_size;
    tg_nsight_mpi_free(&rank->mpi);
    bool lacks_communicators = tg_nsight_nccl_finish(&rank->nccl, rank_trace);
    tg_sort_operations(rank_trace);
    *result = tg_builder_finish(&reader->builder);
    return lacks_communicators;
}

static void add_row(struct tg_nsight_reader *reader, struct rank_reading *rank,
                    const struct tg_nsight_row *row)
{
    switch (row->source) {
    case TG_FROM_CUDA:
        tg_nsight_add_cuda(reader, &rank->nccl, row);
        break;
    case TG_FROM_SYNCHRONISATION:
        tg_nsight_add_synchronisation(reader, row);
        break;
    case TG_FROM_NVTX:
        tg_nsight_add_nvtx(reader, &rank->nccl, row);
        break;
    case TG_FROM_MPI:
        tg_nsight_add_mpi(reader, &rank->mpi, row);
        break;
    default:
        tg_nsight_add_communicator(&rank->mpi.communicators, row);
    }
}

/* Returns the rank that gets a process's events, or NULL. The export does not say who started whom, so the
 * other processes can be kept only beside a single rank. */
static const struct tg_nsight_process *owner_of(const struct tg_nsight_processes *processes,
                                                const struct tg_nsight_process *only_rank, uint32_t index)
{
    const struct tg_nsight_process *process = &processes->each.items[index];
    return process->place != TG_NONE ? process : process->events > 0 ? only_rank : NULL;
}

static void build_ranks(struct tg_nsight_reader *reader, struct tg_import_task *task)
{
    const struct tg_nsight_processes *processes = &reader->processes;
    const struct tg_nsight_process *only_rank = NULL;
    for (size_t i = 0; processes->rank_count == 1 && i < processes->each.count; i++)
        only_rank = processes->each.items[i].place == 0 ? &processes->each.items[i] : only_rank;
    while (task->rank_traces.count < processes->rank_count)
        TG_APPEND(task->rank_traces, (struct tg_rank_trace){0});
    struct rank_reading rank = {0};
    bool lacks_communicators = false;
    for (const struct tg_nsight_row *row; (row = tg_sorter_next(&reader->rows));) {
        const struct tg_nsight_process *owner = owner_of(processes, only_rank, row->process);
        if (owner && owner != rank.process) {
            if (rank.process)
                lacks_communicators |=
                    finish_rank(reader, &rank, &task->rank_traces.items[rank.process->place]);
            start_rank(reader, task, rank.process = owner);
        }
        if (row->process != rank.last_process)
            tg_steps_free(&reader->steps);
        rank.last_process = row->process;
        if (owner)
            add_row(reader, &rank, row);
    }
    if (rank.process)
        lacks_communicators |= finish_rank(reader, &rank, &task->rank_traces.items[rank.process->place]);
    if (lacks_communicators)
        tg_report(
            task->file->path,
            "NCCL's calls lack their communicators, sizes and peers, so they are matched by time; with NCCL "
            "2.25 or later, an export with --include-json true has them");
}

static void report_gaps(const struct tg_nsight_processes *processes, const char *path, int64_t whole_graphs)
{
    int64_t events = 0, others = 0;
    bool drives_several_gpus = false;
    for (size_t i = 0; i < processes->each.count; i++) {
        const struct tg_nsight_process *process = &processes->each.items[i];
        bool is_left_out = process->place == TG_NONE && process->events > 0 && processes->rank_count > 1;
        events += is_left_out ? process->events : 0;
        others += is_left_out;
        drives_several_gpus |=
            process->place != TG_NONE && process->has_several_devices && process->has_comm_kernels;
    }
    if (processes->rank_count == 0)
        tg_report(path, "it holds no CUDA, NVTX or MPI event");
    if (others > 0)
        tg_report(path, "left out %" PRId64 " event%s of %" PRId64 " %s no rank", events, tg_plural(events),
                  others, others == 1 ? "process that is" : "processes that are");
    if (drives_several_gpus)
        tg_report(path, "a process drives several GPUs; it is one rank, so its GPUs are not compared");
    if (whole_graphs > 0)
        tg_report(path,
                  "warning: %" PRId64
                  " launch%s of CUDA graphs hide their kernels, and any waits for other ranks; "
                  "record with --cuda-graph-trace=node",
                  whole_graphs, whole_graphs == 1 ? "" : "es");
}

static bool read_file(struct tg_import_task *task)
{
    struct tg_nsight_reader reader = {.names.database = &reader.database,
                                      .rows.scratch.folder = task->scratch->folder,
                                      .step_ranges.named = task->step_range};
    tg_database_open(&reader.database, task->file->path);
    if (!tg_database_has(&reader.database, "StringIds") && !*reader.database.failure)
        tg_copy_text(reader.database.failure, sizeof reader.database.failure,
                     task->file->size == 0 ? "it is empty" : "it has no table StringIds");
    reader.session = tg_nsight_read_session(&reader.database);
    int64_t whole_graphs = tg_nsight_read_cuda(&reader);
    bool valid = tg_nsight_read_synchronisation(&reader);
    tg_nsight_read_mpi(&reader);
    tg_nsight_read_nvtx(&reader);
    tg_progress_add(task->file->size / 2);
    tg_nsight_choose_ranks(&reader.processes, &reader.database);
    if (valid && !*reader.database.failure) {
        report_gaps(&reader.processes, task->file->path, whole_graphs);
        build_ranks(&reader, task);
        tg_progress_add(task->file->size / 2);
    }
    if (*reader.database.failure)
        tg_report(task->file->path, "cannot be read as an export of Nsight Systems: %s",
                  reader.database.failure);
    valid = valid && !*reader.database.failure && tg_scratch_check(&reader.rows.scratch);
    tg_covering_finish(&reader.covering, task->file->path);
    tg_steps_free(&reader.steps);
    tg_nsight_names_free(&reader.names);
    tg_nsight_processes_free(&reader.processes);
    tg_sorter_free(&reader.rows);
    tg_names_free(&reader.labels);
    tg_map_free(&reader.label_index);
    tg_map_free(&reader.devices);
    free(reader.text.items);
    tg_database_close(&reader.database);
    return valid;
}

const struct tg_import_format tg_nsight_format = {
    .name = "nsight", .endings = {".sqlite", ".sqlite3"}, .recognises = recognises, .read = read_file};
