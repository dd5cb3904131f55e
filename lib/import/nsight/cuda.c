#include "import/nsight/cuda.h"

#include <string.h>

#include "core/comm_kernels.h"
#include "import/text.h"

/* All tables of GPU work begin with these columns, and go on with their own. */
#define WORK_COLUMNS "start end globalPid deviceId streamId | correlationId contextId graphNodeId graphId "

enum {
    DEVICE = 3,
    STREAM,
    CORRELATION,
    CONTEXT,
    GRAPH_NODE,
    GRAPH,
    OWN_COLUMNS,
};

/* As a row's name, this says that the row is a graph whose kernels were not recorded. */
#define WHOLE_GRAPH INT64_MIN

struct work {
    struct tg_nsight_row row;
    uint32_t context, graph;
};

struct kernel {
    struct work work;
    int32_t grid[3], block[3], registers, shared_memory;
};

struct copy {
    struct work work; /* A copy's name is its kind. */
    int64_t bytes;
    int32_t from, to;
};

static struct tg_nsight_meaning interpret_kernel(char *name)
{
    struct tg_comm_kernel named = tg_comm_kernel_named(name, NULL);
    return (struct tg_nsight_meaning){.kind = named.kind, .role = named.communicates};
}

/* A call's name ends in the version of CUDA that gave it its form, as in cudaLaunchKernel_v7000. Its role is
 * whether it launches a kernel. */
static struct tg_nsight_meaning interpret_call(char *name)
{
    char *ending = strrchr(name, '_');
    int64_t version;
    if (ending && ending[1] == 'v' && tg_parse_number(ending + 2, INT32_MAX, &version) && version >= 1000)
        *ending = '\0';
    return (struct tg_nsight_meaning){tg_starts_with(name, "cuda") ? TG_RUNTIME_CALL : TG_DRIVER_CALL,
                                      tg_call_waits_for_gpu(name) ? TG_EVENT_SYNC : 0,
                                      strstr(name, "LaunchKernel") != NULL};
}

static bool take_work(struct tg_nsight_reader *reader, sqlite3_stmt *query, enum tg_event_kind kind,
                      struct work *work)
{
    if (!tg_nsight_take_row(reader, query, &work->row))
        return false;
    work->row.kind = (uint8_t)kind;
    work->row.device = TG_MAX(sqlite3_column_int(query, DEVICE), 0);
    work->row.track = (uint32_t)sqlite3_column_int64(query, STREAM);
    work->row.correlation = sqlite3_column_int64(query, CORRELATION);
    work->context = (uint32_t)sqlite3_column_int64(query, CONTEXT);
    /* Older exports name only the node, whose id has its graph's in the upper half. */
    uint64_t node = (uint64_t)sqlite3_column_int64(query, GRAPH_NODE);
    work->graph = (uint32_t)sqlite3_column_int64(query, GRAPH);
    if (node != 0 && work->graph == 0)
        work->graph = TG_MAX((uint32_t)(node >> 32), 1);
    struct tg_nsight_process *process = &reader->processes.each.items[work->row.process];
    if (kind == TG_KERNEL && process->device != work->row.device) {
        process->has_several_devices |= process->device != TG_NONE;
        process->device =
            process->device == TG_NONE ? work->row.device : TG_MIN(process->device, work->row.device);
    }
    return true;
}

static void read_kernels(struct tg_nsight_reader *reader)
{
    enum {
        NAME = OWN_COLUMNS,
        SHORT_NAME,
        GRID,
        BLOCK = GRID + 3,
        REGISTERS = BLOCK + 3,
        STATIC_MEMORY,
        DYNAMIC_MEMORY,
    };
    sqlite3_stmt *query =
        tg_database_select(&reader->database, "CUPTI_ACTIVITY_KIND_KERNEL",
                           WORK_COLUMNS "demangledName shortName gridX gridY gridZ blockX blockY blockZ "
                                        "registersPerThread staticSharedMemory dynamicSharedMemory",
                           "");
    for (struct kernel kernel; tg_database_next(&reader->database, query);) {
        struct tg_nsight_row *row = &kernel.work.row;
        if (!take_work(reader, query, TG_KERNEL, &kernel.work))
            continue;
        row->name = tg_column_integer(query, NAME, TG_NONE);
        row->name =
            row->name >= 0 ? row->name : TG_MAX(tg_column_integer(query, SHORT_NAME, TG_NONE), TG_NONE);
        for (int i = 0; i < 3; i++) {
            kernel.grid[i] = sqlite3_column_int(query, GRID + i);
            kernel.block[i] = sqlite3_column_int(query, BLOCK + i);
        }
        kernel.registers = sqlite3_column_int(query, REGISTERS);
        kernel.shared_memory = (int32_t)((int64_t)sqlite3_column_int(query, STATIC_MEMORY) +
                                         sqlite3_column_int(query, DYNAMIC_MEMORY));
        struct tg_nsight_process *process = &reader->processes.each.items[row->process];
        if (!process->has_comm_kernels)
            process->has_comm_kernels =
                tg_nsight_name(&reader->names, row->name, interpret_kernel)->meaning.role;
        tg_nsight_sort_row(reader, row, sizeof kernel);
    }
}

static void read_copies(struct tg_nsight_reader *reader, const char *table, enum tg_event_kind kind)
{
    enum {
        BYTES = OWN_COLUMNS,
        KIND,
        FROM,
        TO,
    };
    sqlite3_stmt *query = tg_database_select(&reader->database, table,
                                             WORK_COLUMNS "bytes copyKind srcDeviceId dstDeviceId", "");
    for (struct copy copy; tg_database_next(&reader->database, query);) {
        if (!take_work(reader, query, kind, &copy.work))
            continue;
        copy.work.row.name = sqlite3_column_int(query, KIND);
        copy.bytes = TG_MAX(sqlite3_column_int64(query, BYTES), 0);
        copy.from = (int32_t)tg_column_integer(query, FROM, TG_NONE);
        copy.to = (int32_t)tg_column_integer(query, TO, TG_NONE);
        tg_nsight_sort_row(reader, &copy.work.row, sizeof copy);
    }
}

static int64_t read_whole_graphs(struct tg_nsight_reader *reader)
{
    int64_t count = 0;
    sqlite3_stmt *query =
        tg_database_select(&reader->database, "CUPTI_ACTIVITY_KIND_GRAPH_TRACE", WORK_COLUMNS, "");
    for (struct work work; tg_database_next(&reader->database, query);) {
        if (!take_work(reader, query, TG_KERNEL, &work))
            continue;
        work.row.name = WHOLE_GRAPH;
        tg_nsight_sort_row(reader, &work.row, sizeof work);
        count++;
    }
    return count;
}

/* CUPTI reports as overhead also some things that the driver does for the program. */
static enum tg_event_kind kind_of_overhead(int type, uint8_t *flags)
{
    enum {
        COMPILER = 2,
        MODULE_LOADING = 6,
        FUNCTION_LOADING = 7,
        COMMAND_BUFFER_FULL = 8,
    };
    *flags |= type == COMMAND_BUFFER_FULL ? TG_EVENT_SYNC : 0;
    return type == COMPILER || type == MODULE_LOADING || type == FUNCTION_LOADING ||
                   type == COMMAND_BUFFER_FULL
               ? TG_DRIVER_CALL
               : TG_OVERHEAD;
}

static void read_calls(struct tg_nsight_reader *reader)
{
    sqlite3_stmt *query = tg_database_select(&reader->database, "CUPTI_ACTIVITY_KIND_RUNTIME",
                                             "start end globalTid nameId | correlationId", "");
    for (struct tg_nsight_row row; tg_database_next(&reader->database, query);) {
        if (!tg_nsight_take_row(reader, query, &row))
            continue;
        row.kind = TG_RUNTIME_CALL;
        row.name = sqlite3_column_int64(query, 3);
        row.correlation = sqlite3_column_int64(query, 4);
        tg_nsight_sort_row(reader, &row, sizeof row);
    }
}

static void read_overhead(struct tg_nsight_reader *reader, const char *table)
{
    sqlite3_stmt *query =
        tg_database_select(&reader->database, table, "start end globalTid | nameId overheadType", "");
    for (struct tg_nsight_row row; tg_database_next(&reader->database, query);) {
        if (!tg_nsight_take_row(reader, query, &row))
            continue;
        row.name = tg_column_integer(query, 3, TG_NONE);
        row.kind = (uint8_t)kind_of_overhead(sqlite3_column_int(query, 4), &row.flags);
        tg_nsight_sort_row(reader, &row, sizeof row);
    }
}

int64_t tg_nsight_read_cuda(struct tg_nsight_reader *reader)
{
    read_calls(reader);
    read_kernels(reader);
    read_copies(reader, "CUPTI_ACTIVITY_KIND_MEMCPY", TG_MEMCPY);
    read_copies(reader, "CUPTI_ACTIVITY_KIND_MEMSET", TG_MEMSET);
    read_overhead(reader, "PROFILER_OVERHEAD");
    read_overhead(reader, "CUPTI_ACTIVITY_KIND_OVERHEAD");
    return read_whole_graphs(reader);
}

static struct tg_event begin_work(struct tg_nsight_reader *reader, const struct work *work, bool communicates)
{
    struct tg_event event = tg_nsight_begin_event(reader, &work->row, communicates);
    tg_nsight_add_arg(reader, TG_ARG_CONTEXT, TG_ARG_INTEGER, work->context);
    if (work->graph != 0)
        tg_nsight_add_arg(reader, TG_ARG_GRAPH, TG_ARG_INTEGER, work->graph);
    return event;
}

static void add_shape(struct tg_nsight_reader *reader, enum tg_nsight_key key, const int32_t extents[3])
{
    tg_nsight_add_arg(reader, key, TG_ARG_JSON,
                      tg_nsight_name_in(tg_nsight_shape(&reader->names, extents), reader->open));
}

static void add_kernel(struct tg_nsight_reader *reader, struct tg_nsight_nccl *nccl,
                       const struct kernel *kernel)
{
    struct tg_nsight_name *name = tg_nsight_name(&reader->names, kernel->work.row.name, interpret_kernel);
    struct tg_nsight_meaning meaning = name->meaning;
    struct tg_event event = begin_work(reader, &kernel->work, meaning.role);
    event.name = tg_nsight_name_in(name, reader->open);
    add_shape(reader, TG_ARG_GRID, kernel->grid);
    add_shape(reader, TG_ARG_BLOCK, kernel->block);
    tg_nsight_add_arg(reader, TG_ARG_REGISTERS, TG_ARG_INTEGER, kernel->registers);
    tg_nsight_add_arg(reader, TG_ARG_SHARED_MEMORY, TG_ARG_INTEGER, kernel->shared_memory);
    int64_t number = tg_nsight_end_event(reader, event);
    if (meaning.role)
        tg_nsight_nccl_see_kernel(nccl, &kernel->work.row, meaning.kind, number, event.step);
}

static void add_copy(struct tg_nsight_reader *reader, const struct copy *copy)
{
    /* The export numbers the kinds as CUPTI does, and then those of unified memory. */
    static const char *const unified[] = {"Memcpy HtoD (unified)", "Memcpy DtoH (unified)",
                                          "Memcpy DtoD (unified)"};
    const struct tg_nsight_row *row = &copy->work.row;
    size_t beyond = (size_t)row->name - TG_COPY_KIND_COUNT;
    const char *name = row->kind == TG_MEMSET       ? "Memset"
                       : beyond < TG_COUNT(unified) ? unified[beyond]
                                                    : tg_copy_name((uint64_t)row->name);
    struct tg_event event = begin_work(reader, &copy->work, false);
    event.name = tg_names_add(&reader->open->batch.strings, name);
    tg_nsight_add_arg(reader, TG_ARG_BYTES, TG_ARG_INTEGER, copy->bytes);
    if (copy->from != copy->to && copy->from >= 0 && copy->to >= 0) {
        tg_nsight_add_arg(reader, TG_ARG_FROM_DEVICE, TG_ARG_INTEGER, copy->from);
        tg_nsight_add_arg(reader, TG_ARG_TO_DEVICE, TG_ARG_INTEGER, copy->to);
    }
    tg_nsight_end_event(reader, event);
}

static void add_whole_graph(struct tg_nsight_reader *reader, const struct work *work)
{
    struct tg_event event = begin_work(reader, work, false);
    event.name = tg_names_add(&reader->open->batch.strings, TG_WHOLE_GRAPH_NAME);
    tg_nsight_end_event(reader, event);
}

static void add_host_event(struct tg_nsight_reader *reader, struct tg_nsight_nccl *nccl,
                           const struct tg_nsight_row *row)
{
    bool is_call = row->kind == TG_RUNTIME_CALL;
    struct tg_nsight_name *name = tg_nsight_name(&reader->names, row->name, is_call ? interpret_call : NULL);
    struct tg_event event = tg_nsight_begin_event(reader, row, false);
    event.name = tg_nsight_name_in(name, reader->open);
    if (is_call) {
        event.kind = name->meaning.kind;
        event.flags |= name->meaning.flags;
    }
    if (name->meaning.role)
        tg_nsight_nccl_see_launch(nccl, row);
    tg_nsight_end_event(reader, event);
}

void tg_nsight_add_cuda(struct tg_nsight_reader *reader, struct tg_nsight_nccl *nccl,
                        const struct tg_nsight_row *row)
{
    if (!tg_is_gpu_work(row->kind))
        add_host_event(reader, nccl, row);
    else if (row->kind != TG_KERNEL)
        add_copy(reader, (const struct copy *)row);
    else if (row->name == WHOLE_GRAPH)
        add_whole_graph(reader, (const struct work *)row);
    else
        add_kernel(reader, nccl, (const struct kernel *)row);
}
