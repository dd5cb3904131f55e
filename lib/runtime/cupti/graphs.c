#include "runtime/cupti/graphs.h"

#include "core/clock.h"
#include "core/log.h"
#include "core/map.h"
#include "runtime/nccl/kernels.h"

enum {
    MAX_LAUNCH_BYTES = 32 << 20, /* The launches that wait for their work may take this much memory. */
    CONDITIONAL_NODE = 13,       /* The headers before CUDA 12.3 lack this type. */
};

/* CUPTI does not promise to write the records of a graph as it is launched. */
#define LATEST_RECORDS (5 * TG_SECOND)

struct node {
    uint64_t id;
    struct tg_replayed_kernel nccl; /* Only a launch's copy has a replay's numbers. */
};

struct executable {
    bool has_work, is_conditional;
    TG_ARRAY(struct node) nodes; /* These are the ones that NCCL added, by rising id. */
};

struct launch {
    struct launch *next;
    int64_t time; /* It is when the call returned, and later than any real time until then. */
    uint32_t correlation;
    bool owes_work;
    size_t node_count;
    struct node nodes[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct tg_map captured_by_node, executables_by_handle,
    launches_by_correlation; /* They hold pointers. */
static struct launch *oldest, **end_of_launches = &oldest;
static size_t launch_bytes;
static _Atomic bool has_graphs;
static _Thread_local struct executable *instantiating;

static void *find(const struct tg_map *map, uint64_t key)
{
    const uint64_t *value = tg_map_find(map, key);
    return value ? tg_map_pointer(*value) : NULL;
}

static void *take(struct tg_map *map, uint64_t key)
{
    void *value = find(map, key);
    if (value)
        tg_map_remove(map, key);
    return value;
}

static bool put(struct tg_map *map, uint64_t key, void *pointer)
{
    uint64_t *value = tg_map_try_add(map, key);
    if (value)
        *value = (uintptr_t)pointer;
    return value != NULL;
}

static const CUpti_GraphData *graph_data(const void *data)
{
    return ((const CUpti_ResourceData *)data)->resourceDescriptor;
}

/* Returns 0 if CUPTI cannot tell. */
static uint64_t id_of(CUgraphNode node)
{
    uint64_t id = 0;
    return tg_cuda.cuptiGetGraphNodeId && tg_cuda.cuptiGetGraphNodeId(node, &id) == CUPTI_SUCCESS ? id : 0;
}

static void forget_node(uint64_t id)
{
    struct tg_captured_kernel *kernel = take(&captured_by_node, id);
    if (kernel)
        tg_nccl_capture_release(kernel->capture);
    free(kernel);
}

/* Takes over the kernel's reference. */
static void remember_node(uint64_t id, struct tg_captured_kernel kernel)
{
    struct tg_captured_kernel *kept = id ? malloc(sizeof *kept) : NULL;
    forget_node(id);
    if (kept && put(&captured_by_node, id, kept)) {
        *kept = kernel;
    } else {
        tg_nccl_capture_release(kernel.capture);
        free(kept);
    }
}

void tg_on_node_created(const void *data)
{
    if (instantiating || tg_open_captures == 0 || graph_data(data)->nodeType != CU_GRAPH_NODE_TYPE_KERNEL)
        return;
    struct tg_captured_kernel kernel = tg_nccl_capture_kernel();
    if (!kernel.capture)
        return;
    uint64_t id = id_of(graph_data(data)->node);
    pthread_mutex_lock(&lock);
    remember_node(id, kernel);
    pthread_mutex_unlock(&lock);
}

void tg_on_node_cloned(const void *data)
{
    const CUpti_GraphData *clone = graph_data(data);
    struct executable *executable = instantiating;
    if (executable) {
        executable->is_conditional |= (int)clone->nodeType == CONDITIONAL_NODE;
        executable->has_work |= clone->nodeType == CU_GRAPH_NODE_TYPE_KERNEL;
    }
    uint64_t original = id_of(clone->originalNode), id = id_of(clone->node);
    pthread_mutex_lock(&lock);
    const struct tg_captured_kernel *kernel = find(&captured_by_node, original);
    if (kernel && !executable) {
        tg_nccl_capture_hold(kernel->capture);
        remember_node(id, *kernel);
    } else if (kernel && TG_TRY_RESERVE(executable->nodes, executable->nodes.count + 1)) {
        tg_nccl_capture_hold(kernel->capture);
        executable->nodes.items[executable->nodes.count++] = (struct node){id, {*kernel}};
    }
    pthread_mutex_unlock(&lock);
}

void tg_on_node_destroyed(const void *data)
{
    uint64_t id = id_of(graph_data(data)->node);
    pthread_mutex_lock(&lock);
    forget_node(id);
    pthread_mutex_unlock(&lock);
}

static void release_nodes(const struct node *nodes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        tg_nccl_capture_release(nodes[i].nccl.kernel.capture);
}

static void free_executable(struct executable *executable)
{
    if (executable) {
        release_nodes(executable->nodes.items, executable->nodes.count);
        free(executable->nodes.items);
    }
    free(executable);
}

static int by_id(const void *a, const void *b)
{
    return TG_COMPARE(((const struct node *)a)->id, ((const struct node *)b)->id);
}

/* Each of these calls has the executable graph, or the place for it, as its first parameter. */
static void *first_parameter(const void *data)
{
    return *(void *const *)((const CUpti_CallbackData *)data)->functionParams;
}

void tg_on_graph_instantiation(const void *data)
{
    has_graphs = true;
    struct executable *executable = instantiating;
    instantiating = tg_is_entering(data) ? calloc(1, sizeof *instantiating) : NULL;
    if (executable && !tg_is_entering(data) && tg_result_of(data) == CUDA_SUCCESS) {
        uint64_t handle = (uintptr_t) * (CUgraphExec *)first_parameter(data);
        TG_SORT(executable->nodes, by_id);
        pthread_mutex_lock(&lock);
        free_executable(take(&executables_by_handle, handle));
        if (put(&executables_by_handle, handle, executable))
            executable = NULL;
        pthread_mutex_unlock(&lock);
    }
    free_executable(executable);
}

void tg_on_graph_destruction(const void *data)
{
    if (!tg_is_entering(data))
        return;
    pthread_mutex_lock(&lock);
    free_executable(take(&executables_by_handle, (uintptr_t)first_parameter(data)));
    pthread_mutex_unlock(&lock);
}

/* An update gives the nodes the kernels of another capture, and nothing says which node got which. */
void tg_on_graph_update(const void *data)
{
    if (tg_is_entering(data) || tg_result_of(data) != CUDA_SUCCESS)
        return;
    pthread_mutex_lock(&lock);
    struct executable *executable = find(&executables_by_handle, (uintptr_t)first_parameter(data));
    if (executable) {
        release_nodes(executable->nodes.items, executable->nodes.count);
        executable->nodes.count = 0;
    }
    pthread_mutex_unlock(&lock);
}

bool tg_has_graphs(void)
{
    return has_graphs;
}

static size_t size_of_launch(size_t node_count)
{
    return sizeof(struct launch) + node_count * sizeof(struct node);
}

static void forget_oldest_launch(void)
{
    struct launch *launch = oldest;
    if (!(oldest = launch->next))
        end_of_launches = &oldest;
    take(&launches_by_correlation, launch->correlation);
    launch_bytes -= size_of_launch(launch->node_count);
    release_nodes(launch->nodes, launch->node_count);
    free(launch);
}

static struct launch *add_launch(const struct executable *executable, uint32_t correlation)
{
    size_t size = size_of_launch(executable->nodes.count);
    while (oldest && launch_bytes + size > MAX_LAUNCH_BYTES)
        forget_oldest_launch();
    struct launch *launch = malloc(size);
    if (!launch || !put(&launches_by_correlation, correlation, launch)) {
        free(launch);
        return NULL;
    }
    *launch = (struct launch){
        .time = INT64_MAX - 1, .correlation = correlation, .node_count = executable->nodes.count};
    launch_bytes += size;
    *end_of_launches = launch;
    end_of_launches = &launch->next;
    return launch;
}

/* The launch is kept from its entry, since its kernels' records may come before it returns. */
static void enter_launch(const struct executable *executable, uint32_t correlation, bool is_traced)
{
    bool is_recorded = is_traced && tg_gpu_window_step();
    struct launch *launch = is_recorded ? add_launch(executable, correlation) : NULL;
    if (launch)
        launch->owes_work = executable->has_work && !executable->is_conditional;
    for (size_t i = 0; i < executable->nodes.count; i++) {
        struct node node = executable->nodes.items[i];
        node.nccl = tg_nccl_replay(node.nccl.kernel);
        if (launch) {
            tg_nccl_capture_hold(node.nccl.kernel.capture);
            launch->nodes[i] = node;
        }
    }
}

void tg_on_graph_launch(const void *data, bool is_traced)
{
    uint32_t correlation = ((const CUpti_CallbackData *)data)->correlationId;
    pthread_mutex_lock(&lock);
    const struct executable *executable = find(&executables_by_handle, (uintptr_t)first_parameter(data));
    struct launch *launch = find(&launches_by_correlation, correlation);
    if (tg_is_entering(data) && executable) {
        enter_launch(executable, correlation, is_traced);
    } else if (!tg_is_entering(data) && launch) {
        /* A launch owes nothing if it failed, or if its window closed while it was under way. */
        launch->owes_work &= tg_result_of(data) == CUDA_SUCCESS && tg_gpu_window_step();
        launch->time = tg_now();
    }
    pthread_mutex_unlock(&lock);
}

void tg_graphs_see_work(uint32_t correlation)
{
    pthread_mutex_lock(&lock);
    struct launch *launch = find(&launches_by_correlation, correlation);
    if (launch)
        launch->owes_work = false;
    pthread_mutex_unlock(&lock);
}

bool tg_graphs_find_operations(uint32_t correlation, uint64_t node, struct tg_nccl_operations *found)
{
    pthread_mutex_lock(&lock);
    const struct launch *launch = find(&launches_by_correlation, correlation);
    const struct node *known =
        launch ? bsearch(&(struct node){node}, launch->nodes, launch->node_count, sizeof *known, by_id)
               : NULL;
    bool is_found = known && tg_nccl_replayed_operations(&known->nccl, found);
    pthread_mutex_unlock(&lock);
    return is_found;
}

int64_t tg_graphs_settle(int64_t until, bool forced)
{
    static bool has_told;
    int64_t missed = 0, old = forced ? until : TG_MIN(until, tg_now() - LATEST_RECORDS);
    pthread_mutex_lock(&lock);
    for (; oldest && oldest->time < old; forget_oldest_launch())
        missed += oldest->owes_work ? 1 : 0;
    for (const struct launch *launch = oldest; launch && launch->time < until; launch = launch->next)
        until = launch->owes_work ? launch->time : until;
    pthread_mutex_unlock(&lock);
    tg_record_dropped(TG_DROP_CUPTI, missed);
    if (missed > 0 && !has_told)
        tg_log("CUPTI reported no work for a launch of a CUDA graph; each such launch counts as a dropped "
               "event");
    has_told |= missed > 0;
    return until;
}
