#include "runtime/nccl/kernels.h"

#include <dlfcn.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/clock.h"

enum {
    RING_SIZE = 1 << 15,
    MAX_COMMUNICATORS = 16, /* A group may use this many. */
    LOOK_BACK = 16,         /* Other threads may make this many submissions between a call and its launch. */
    FIRST_VERSION_TO_SORT = 22600, /* From NCCL 2.26 on, a group launches by rising communicator id. */
};

/* NCCL launches a kernel for each communicator of a submission, and more if the work does not fit in one, or
 * uses symmetric memory. */
struct entry {
    struct tg_nccl_submission submission;
    int64_t begin, end;
    uint32_t thread;
    uint32_t communicator_count, launch_count;
    uint32_t launches[MAX_COMMUNICATORS + 1]; /* These are the lowest correlation ids, sorted. */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct entry *ring;       /* Its entries are in the order of `begin`. */
static _Atomic uint64_t counted; /* It counts the submissions. */

static bool launches_in_order_of_id(void)
{
    static _Atomic int version;
    if (version == 0) {
        int found = FIRST_VERSION_TO_SORT, (*get_version)(int *) = NULL;
        void *library = dlopen("libnccl.so.2", RTLD_LAZY | RTLD_NOLOAD);
        *(void **)&get_version = library ? dlsym(library, "ncclGetVersion") : NULL;
        if (get_version)
            get_version(&found);
        version = found;
    }
    return version >= FIRST_VERSION_TO_SORT;
}

static int compare_ids(const void *a, const void *b)
{
    return TG_COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

/* Lists the submission's communicators in the order of their kernels. Returns their number, or 0 if there
 * are too many. */
static uint32_t list_communicators(const struct tg_nccl_submission *submission,
                                   uint64_t ids[MAX_COMMUNICATORS])
{
    uint32_t count = 0;
    for (size_t i = 0; i < submission->operations.count; i++) {
        uint32_t index = 0;
        while (index < count && ids[index] != submission->operations.items[i].communicator)
            index++;
        if (index == MAX_COMMUNICATORS)
            return 0;
        ids[index] = submission->operations.items[i].communicator;
        if (index == count)
            count++;
    }
    if (count > 1 && launches_in_order_of_id())
        qsort(ids, count, sizeof *ids, compare_ids);
    return count;
}

uint64_t tg_nccl_submit(struct tg_nccl_submission submission)
{
    static _Thread_local uint32_t thread;
    thread = thread ? thread : (uint32_t)syscall(SYS_gettid);
    uint32_t count = list_communicators(&submission, (uint64_t[MAX_COMMUNICATORS]){0});
    if (count == 0)
        submission.unclear = true;
    pthread_mutex_lock(&lock);
    ring = ring ? ring : calloc(RING_SIZE, sizeof *ring);
    uint64_t number = ++counted;
    free(ring ? ring[number % RING_SIZE].submission.operations.items : submission.operations.items);
    if (ring)
        ring[number % RING_SIZE] = (struct entry){submission, tg_now(), INT64_MAX, thread, count};
    pthread_mutex_unlock(&lock);
    return number;
}

void tg_nccl_returned(uint64_t submitted)
{
    pthread_mutex_lock(&lock);
    if (ring && counted - submitted < RING_SIZE)
        ring[submitted % RING_SIZE].end = tg_now();
    pthread_mutex_unlock(&lock);
}

/* The last submissions that began before some time. Their numbers go from `latest` down to `stop` + 1. */
struct recent {
    uint64_t latest, stop;
};

static struct recent recent_at(int64_t time)
{
    uint64_t forgotten = counted > RING_SIZE ? counted - RING_SIZE : 0, low = forgotten;
    for (uint64_t high = ring ? counted : low; low < high;) {
        uint64_t middle = high - (high - low) / 2;
        if (ring[middle % RING_SIZE].begin <= time)
            low = middle;
        else
            high = middle - 1;
    }
    return (struct recent){low, low - forgotten > LOOK_BACK ? low - LOOK_BACK : forgotten};
}

/* Returns the submission during which the same thread made this launch, or NULL. */
static struct entry *entry_around(struct tg_kernel_launch launch)
{
    for (struct recent recent = recent_at(launch.time); recent.latest > recent.stop; recent.latest--) {
        struct entry *entry = &ring[recent.latest % RING_SIZE];
        if (entry->thread == launch.thread)
            return launch.time <= entry->end ? entry : NULL;
    }
    return NULL;
}

/* Adds a launch to the entry unless it is there, and returns its index among the entry's launches. */
static uint32_t add_launch(struct entry *entry, uint32_t correlation)
{
    uint32_t index = 0;
    while (index < entry->launch_count && entry->launches[index] < correlation)
        index++;
    if (index == TG_COUNT(entry->launches) ||
        (index < entry->launch_count && entry->launches[index] == correlation))
        return index;
    if (entry->launch_count < TG_COUNT(entry->launches))
        entry->launch_count++;
    memmove(entry->launches + index + 1, entry->launches + index,
            (entry->launch_count - index - 1) * sizeof *entry->launches);
    entry->launches[index] = correlation;
    return index;
}

void tg_nccl_see_launch(struct tg_kernel_launch launch)
{
    if (counted == 0)
        return;
    pthread_mutex_lock(&lock);
    struct entry *entry = entry_around(launch);
    if (entry)
        add_launch(entry, launch.correlation);
    pthread_mutex_unlock(&lock);
}

/* A non-blocking communicator launches from a thread of its own, so its submission is one that has
 * launched nothing. If two such submissions are pending, both become unclear. */
static struct entry *entry_launched_elsewhere(struct tg_kernel_launch launch)
{
    struct entry *found = NULL;
    for (struct recent recent = recent_at(launch.time); recent.latest > recent.stop; recent.latest--) {
        struct entry *entry = &ring[recent.latest % RING_SIZE];
        if (entry->launch_count > 0 || entry->submission.unclear)
            continue;
        if (found)
            found->submission.unclear = entry->submission.unclear = true;
        found = entry;
    }
    return found;
}

static enum tg_nccl_answer copy_operations(const struct entry *entry, uint32_t index,
                                           struct tg_spooled_operation **operations, uint32_t *count)
{
    const struct tg_nccl_submission *submission = &entry->submission;
    uint64_t ids[MAX_COMMUNICATORS];
    bool one_each = entry->launch_count == entry->communicator_count || entry->communicator_count == 1;
    if (!submission->unclear && entry->communicator_count == 1 && index > 0) {
        /* The first kernel got all the operations. Guessing one from this kernel's name would count a
         * collective twice. */
        *count = 0;
        return TG_NCCL_FOUND;
    }
    if (submission->unclear || !one_each || index >= list_communicators(submission, ids))
        return TG_NCCL_NOT_FOUND;
    *operations = calloc(submission->operations.count + 1, sizeof **operations);
    *count = 0;
    for (size_t i = 0; *operations && i < submission->operations.count; i++)
        if (submission->operations.items[i].communicator == ids[index])
            (*operations)[(*count)++] = submission->operations.items[i];
    return *operations ? TG_NCCL_FOUND : TG_NCCL_NOT_FOUND;
}

enum tg_nccl_answer tg_nccl_find(struct tg_kernel_launch launch, bool all_seen,
                                 struct tg_spooled_operation **operations, uint32_t *count)
{
    pthread_mutex_lock(&lock);
    struct entry *entry = entry_around(launch);
    enum tg_nccl_answer answer = TG_NCCL_NOT_FOUND;
    if (!all_seen && counted > 0 && (!entry || entry->launch_count < entry->communicator_count))
        answer = TG_NCCL_ASK_AGAIN;
    else if (entry || (entry = entry_launched_elsewhere(launch)))
        answer = copy_operations(entry, add_launch(entry, launch.correlation), operations, count);
    pthread_mutex_unlock(&lock);
    return answer;
}

static const char *after(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

bool tg_nccl_read_name(const char *kernel, struct tg_spooled_operation *operation)
{
    static const char *const prefixes[] = {"ncclDevKernel_", "ncclKernel_", "ncclSymkDevKernel_",
                                           "ncclSymDevKernel_"};
    static const struct {
        const char *word;
        enum tg_operation_kind kind;
    } words[] = {{"AllReduce", TG_ALL_REDUCE},
                 {"AllGather", TG_ALL_GATHER},
                 {"ReduceScatter", TG_REDUCE_SCATTER},
                 {"Reduce", TG_REDUCE},
                 {"Broadcast", TG_BROADCAST},
                 /* The remaining kernels, SendRecv and Generic, exchange data with unknown peers. */
                 {"", TG_NEIGHBOR_EXCHANGE}};
    if (after(kernel, "_Z"))
        kernel += 2 + strspn(kernel + 2, "0123456789");
    const char *rest = NULL;
    for (size_t i = 0; !rest && *kernel == 'n' && i < TG_COUNT(prefixes); i++)
        rest = after(kernel, prefixes[i]);
    if (!rest)
        return false;
    size_t word = 0;
    while (!after(rest, words[word].word))
        word++;
    *operation = (struct tg_spooled_operation){
        .operation = {.sequence = TG_NONE,
                      .peer = TG_NONE,
                      .tag = TG_NONE,
                      .kind = words[word].kind,
                      .phase = TG_BLOCKING},
        .members.library = TG_LIBRARY_UNKNOWN,
    };
    return true;
}
