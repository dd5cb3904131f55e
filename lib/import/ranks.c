#include "import/ranks.h"

#include <inttypes.h>
#include <string.h>

#include "core/log.h"
#include "core/text.h"
#include "import/groups.h"
#include "import/report.h"
#include "store/schema.h"

static int by_replica_and_node(const void *left, const void *right)
{
    const struct tg_rank_trace *a = *(struct tg_rank_trace *const *)left,
                               *b = *(struct tg_rank_trace *const *)right;
    return a->replica != b->replica ? TG_COMPARE(a->replica, b->replica)
           : a->node != b->node     ? TG_COMPARE(a->node, b->node)
                                    : TG_COMPARE(a, b);
}

struct selection {
    struct tg_rank_trace **items;
    size_t count, capacity;
};

static struct selection select_sorted(const struct tg_job *job, bool with_rank)
{
    struct selection selection = {0};
    for (size_t i = 0; i < job->rank_traces.count; i++)
        if ((job->rank_traces.items[i].rank != TG_NONE) == with_rank)
            TG_APPEND(selection, &job->rank_traces.items[i]);
    TG_SORT(selection, by_replica_and_node);
    return selection;
}

/* A name also tells a rank's replica where all replicas count their ranks together. */
static bool replicas_share_ranks(const struct selection *ranked)
{
    struct tg_map replicas = {0}; /* by rank */
    bool share = false;
    for (size_t i = 0; i < ranked->count; i++) {
        const struct tg_rank_trace *rank_trace = ranked->items[i];
        uint64_t *replica_plus_one = tg_map_add(&replicas, (uint64_t)rank_trace->rank);
        share |= *replica_plus_one != 0 && *replica_plus_one != (uint64_t)rank_trace->replica + 1;
        *replica_plus_one = (uint64_t)rank_trace->replica + 1;
    }
    tg_map_free(&replicas);
    return share;
}

static bool number_replicas(const struct selection *ranked)
{
    int64_t first_rank = 0;
    for (size_t first = 0, end = 0; first < ranked->count; first = end) {
        int64_t size = 0;
        for (; end < ranked->count && ranked->items[end]->replica == ranked->items[first]->replica; end++)
            size = TG_MAX(size, TG_MAX(ranked->items[end]->world_size, ranked->items[end]->rank + 1));
        if (first_rank + size > TG_MAX_RANKS)
            return tg_fail("the replicas have more ranks than a trace can hold");
        for (size_t i = first; i < end; i++)
            tg_move_into_job(ranked->items[i], (struct tg_rank_range){(int32_t)first_rank, 1, (int32_t)size});
        tg_report(ranked->items[first]->path,
                  "each replica counts from rank 0, so this one's ranks now begin at %" PRId64, first_rank);
        first_rank += size;
    }
    for (size_t i = 0; i < ranked->count; i++)
        ranked->items[i]->world_size = first_rank;
    return true;
}

static bool works_like_a_rank(const struct tg_rank_trace *rank_trace)
{
    return rank_trace->has_gpu_work || rank_trace->operations.count > 0;
}

/* Returns whether the files say that the job has several ranks, and each of those has a file. */
static bool fills_the_job(const struct selection *ranked)
{
    struct tg_map ranks = {0};
    int64_t stated = 0, highest = 0;
    for (size_t i = 0; i < ranked->count; i++) {
        tg_map_add(&ranks, (uint64_t)ranked->items[i]->rank);
        stated = TG_MAX(stated, ranked->items[i]->world_size);
        highest = TG_MAX(highest, ranked->items[i]->rank);
    }
    bool fills = stated > 1 && highest < stated && ranks.count == (size_t)stated;
    tg_map_free(&ranks);
    return fills;
}

static void remove_bystanders(struct tg_job *job, bool is_full)
{
    bool any_works = false;
    for (size_t i = 0; i < job->rank_traces.count; i++)
        any_works |= works_like_a_rank(&job->rank_traces.items[i]);
    struct tg_rank_trace_list removed = {0};
    size_t kept = 0;
    for (size_t i = 0; i < job->rank_traces.count; i++) {
        struct tg_rank_trace rank_trace = job->rank_traces.items[i];
        /* A file that is empty or cut short may have lost all that would show it to be a rank's. */
        bool is_idle =
            any_works && !works_like_a_rank(&rank_trace) && rank_trace.events > 0 && !rank_trace.is_truncated;
        if (rank_trace.rank != TG_NONE || !(is_full || is_idle)) {
            job->rank_traces.items[kept++] = rank_trace;
            continue;
        }
        tg_report(rank_trace.path, "skipped: it names no rank, and %s",
                  is_full ? "every rank of the job has another file"
                          : "unlike the ranks' files it has neither GPU work nor communication");
        TG_APPEND(removed, rank_trace);
    }
    job->rank_traces.count = kept;
    tg_rank_traces_free(&removed);
}

/* TensorBoard's names are WORKER.TIME.pt.trace.json, so one worker's files share a rank. */
static uint64_t worker_of(const struct tg_rank_trace *rank_trace)
{
    if (rank_trace->worker != 0)
        return tg_hash_mix(rank_trace->worker, (uint64_t)rank_trace->replica);
    const char *path = rank_trace->iteration == TG_NONE ? rank_trace->path : basename(rank_trace->path);
    const char *end = strstr(path, ".pt.trace.json");
    while (end && end > path && end[-1] >= '0' && end[-1] <= '9')
        end--;
    return tg_hash_bytes(0, path, end && end > path && end[-1] == '.' ? (size_t)(end - path) : strlen(path));
}

static void report_free_ranks(const struct selection *unranked)
{
    TG_ARRAY(int) ranks = {0};
    for (size_t i = 0; i < unranked->count; i++) {
        const char *path = unranked->items[i]->path;
        TG_APPEND(ranks, (int)unranked->items[i]->rank);
        if (i + 1 < unranked->count && unranked->items[i + 1]->path == path)
            continue;
        char list[80];
        tg_list_format(list, sizeof list, ranks.items, ranks.count);
        if (ranks.count == 1)
            tg_report(path, "warning: neither it nor its name gives a rank, so it is taken for rank %s",
                      list);
        else
            tg_report(path,
                      "it gives no ranks, so its processes are taken for ranks %s, in the order of their %s",
                      list, unranked->items[i]->has_gpu_work ? "GPUs" : "pids");
        ranks.count = 0;
    }
    free(ranks.items);
}

static bool shares_its_file(const struct selection *selection, size_t index)
{
    const char *path = selection->items[index]->path;
    return (index > 0 && selection->items[index - 1]->path == path) ||
           (index + 1 < selection->count && selection->items[index + 1]->path == path);
}

static void give_free_ranks(struct tg_job *job)
{
    struct tg_map taken = {0}, workers = {0};
    for (size_t i = 0; i < job->rank_traces.count; i++)
        tg_map_add(&taken, (uint64_t)job->rank_traces.items[i].rank);
    struct selection unranked = select_sorted(job, false);
    uint64_t next = 0;
    for (size_t i = 0; i < unranked.count; i++) {
        uint64_t *rank_plus_one = tg_map_add(&workers, worker_of(unranked.items[i]));
        while (*rank_plus_one == 0 && tg_map_find(&taken, next))
            next++;
        *rank_plus_one = *rank_plus_one ? *rank_plus_one : ++next;
        unranked.items[i]->rank = (int64_t)*rank_plus_one - 1;
    }
    for (size_t i = 0; i < unranked.count; i++)
        unranked.items[i]->is_guessed = unranked.items[i]->node == TG_NONE && !shares_its_file(&unranked, i);
    if (job->rank_traces.count > 1)
        report_free_ranks(&unranked);
    free(unranked.items);
    tg_map_free(&taken);
    tg_map_free(&workers);
}

bool tg_assign_ranks(struct tg_job *job)
{
    struct selection ranked = select_sorted(job, true);
    bool valid = !replicas_share_ranks(&ranked) || number_replicas(&ranked), is_full = fills_the_job(&ranked);
    free(ranked.items);
    if (!valid)
        return false;
    remove_bystanders(job, is_full);
    give_free_ranks(job);
    return true;
}
