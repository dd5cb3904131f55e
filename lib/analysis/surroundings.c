#include "analysis/surroundings.h"

#include <string.h>

enum {
    MAX_VALUES = 1024, /* of one gauge, and of neighbours */
    FEW_BATCHES = 3,
    MAX_GPUS = 64,
    MAX_NEIGHBOURS = 16,
};

/* A value that a gauge has had, or an error counter, with its time or its count as the weight. */
struct weighted {
    int64_t value, weight;
    char *detail;
};

struct tally {
    struct weighted *items;
    size_t count, capacity;
};

struct gpu_sums {
    int64_t covered, throttled, max_clock;
    double cycles;
    unsigned reasons;
};

struct sums {
    struct tg_surroundings *result;
    const struct tg_interval *times;
    size_t time_count;
    int64_t counts[TG_READING_NAME_COUNT], spans[TG_READING_NAME_COUNT];
    struct tally tallies[TG_READING_NAME_COUNT];
    struct gpu_sums gpus[MAX_GPUS];
    double load;
};

/* A damaged trace may hold any number. */
static void add_to(int64_t *sum, int64_t value)
{
    if (value > 0 && __builtin_add_overflow(*sum, value, sum))
        *sum = INT64_MAX;
}

static int64_t whole(double number, int64_t limit)
{
    return number < (double)limit ? (int64_t)(number + 0.5) : limit;
}

/* Returns how many of the times overlap the reading. */
static size_t overlap(const struct sums *sums, const struct tg_reading *reading)
{
    size_t begun =
        TG_COUNT_UP_TO(sums->times, sums->time_count, first, reading->start + reading->duration - 1);
    size_t ended = TG_COUNT_UP_TO(sums->times, sums->time_count, end, reading->start);
    return begun > ended ? begun - ended : 0;
}

static void add_weight(struct tally *tally, int64_t value, const char *detail, int64_t weight)
{
    size_t i = 0;
    while (i < tally->count &&
           (tally->items[i].value != value || strcmp(tally->items[i].detail, detail) != 0))
        i++;
    if (i == MAX_VALUES)
        return;
    if (i == tally->count)
        TG_APPEND(*tally, (struct weighted){.value = value, .detail = tg_format("%s", detail)});
    add_to(&tally->items[i].weight, weight);
}

static struct weighted heaviest(const struct tally *tally)
{
    struct weighted found = {.weight = -1};
    for (size_t i = 0; i < tally->count; i++)
        if (tally->items[i].weight > found.weight)
            found = tally->items[i];
    return found;
}

/* A gauge's row may be long, so it weighs only as much as it shares with the times. */
static int64_t shared_time(const struct sums *sums, const struct tg_reading *reading)
{
    size_t first = TG_COUNT_UP_TO(sums->times, sums->time_count, end, reading->start);
    int64_t shared = 0;
    for (size_t i = first, end = first + overlap(sums, reading); i < end; i++)
        add_to(&shared, TG_MIN(sums->times[i].end, reading->start + reading->duration) -
                            TG_MAX(sums->times[i].first, reading->start));
    return shared;
}

static void add_neighbour(struct tg_surroundings *result, const struct tg_reading *reading, const char *name)
{
    size_t i = 0;
    while (i < result->neighbours.count && result->neighbours.items[i].process != reading->process)
        i++;
    if (i == MAX_VALUES)
        return;
    if (i == result->neighbours.count)
        TG_APPEND(result->neighbours,
                  (struct tg_neighbour){.process = reading->process, .core = reading->unit, .rank = TG_NONE});
    struct tg_neighbour *neighbour = &result->neighbours.items[i];
    tg_copy_text(neighbour->name, sizeof neighbour->name, name);
    add_to(&neighbour->time, reading->value);
    if (neighbour->core != reading->unit)
        neighbour->core = TG_NONE;
}

static void add_to_gpu(struct gpu_sums *gpu, enum tg_reading_name name, const struct tg_reading *reading,
                       const char *detail)
{
    if (name == TG_GPU_MAX_CLOCK) {
        gpu->max_clock = reading->value;
    } else if (name == TG_GPU_CLOCK) {
        add_to(&gpu->covered, reading->duration);
        gpu->cycles += (double)reading->value * (double)reading->duration;
    } else {
        add_to(&gpu->throttled, reading->value);
        for (int reason = 0; reason < TG_THROTTLE_REASON_COUNT; reason++)
            if (strstr(detail, tg_throttle_reason_name(reason)))
                gpu->reasons |= 1U << reason;
    }
}

static void add_reading(struct sums *sums, enum tg_reading_name name, const struct tg_reading *reading,
                        const char *detail)
{
    add_to(&sums->counts[name], reading->value);
    add_to(&sums->spans[name], reading->duration);
    switch (name) {
    case TG_LOAD:
        sums->load += (double)reading->value / 100 * (double)reading->duration;
        break;
    case TG_ALLOWED_CORES:
    case TG_ALL_THREADS:
    case TG_BUSY_THREADS:
    case TG_OWN_PROCESS:
        add_weight(&sums->tallies[name], reading->value, detail, shared_time(sums, reading));
        break;
    case TG_INFINIBAND_ERRORS:
        add_weight(&sums->tallies[name], 0, detail, reading->value);
        break;
    case TG_NEIGHBOUR_TIME:
        add_neighbour(sums->result, reading, detail);
        break;
    case TG_GPU_CLOCK:
    case TG_GPU_MAX_CLOCK:
    case TG_GPU_THROTTLED_TIME:
        if (reading->unit >= 0 && reading->unit < MAX_GPUS)
            add_to_gpu(&sums->gpus[reading->unit], name, reading, detail);
        break;
    default:
        break;
    }
}

static bool add_batch(void *context, const struct tg_batch *batch)
{
    struct sums *sums = context;
    for (size_t i = 0; i < batch->readings.count; i++) {
        const struct tg_reading *reading = &batch->readings.items[i];
        if (reading->value < 0 || overlap(sums, reading) == 0)
            continue;
        for (int name = 0; name < TG_READING_NAME_COUNT; name++)
            if (strcmp(tg_batch_string(batch, reading->name), tg_reading_name(name)) == 0)
                add_reading(sums, name, reading, tg_batch_string(batch, reading->detail));
    }
    return true;
}

static void choose_gpu(struct tg_surroundings *result, const struct gpu_sums gpus[MAX_GPUS])
{
    for (int i = 0; i < MAX_GPUS; i++) {
        if (gpus[i].covered == 0 || (result->gpu_covered > 0 && gpus[i].throttled <= result->gpu_throttled))
            continue;
        result->gpu = i;
        result->gpu_covered = gpus[i].covered;
        result->gpu_throttled = TG_MIN(gpus[i].throttled, gpus[i].covered);
        result->gpu_reasons = gpus[i].reasons;
        result->gpu_clock = (int)whole(gpus[i].cycles / (double)gpus[i].covered, INT_MAX);
        result->gpu_max_clock = (int)TG_MIN(gpus[i].max_clock, INT_MAX);
    }
}

static int gauge(const struct sums *sums, enum tg_reading_name name)
{
    int64_t value = heaviest(&sums->tallies[name]).value;
    return (int)TG_MIN(value, INT_MAX);
}

static char *detail_of(const struct sums *sums, enum tg_reading_name name)
{
    const char *detail = heaviest(&sums->tallies[name]).detail;
    return detail ? tg_format("%s", detail) : NULL;
}

static int by_time(const void *left, const void *right)
{
    const struct tg_neighbour *a = left, *b = right;
    return a->time != b->time ? TG_COMPARE(b->time, a->time) : TG_COMPARE(a->process, b->process);
}

static void conclude(struct tg_surroundings *result, const struct sums *sums)
{
    result->covered = sums->spans[TG_LOAD];
    result->running_or_runnable = whole(sums->load, INT64_MAX);
    result->runnable = sums->counts[TG_RUNNABLE_TIME];
    result->system_time = sums->counts[TG_SYSTEM_TIME];
    result->io_bytes = sums->counts[TG_IO_BYTES];
    result->disk_bytes = sums->counts[TG_DISK_BYTES];
    result->major_faults = sums->counts[TG_MAJOR_FAULTS];
    result->minor_faults = sums->counts[TG_MINOR_FAULTS];
    result->throttled = sums->counts[TG_THROTTLED_TIME];
    /* Steal is read rarely, so its readings may span more than the others. */
    result->steal = sums->counts[TG_STEAL_TIME];
    if (sums->spans[TG_STEAL_TIME] > result->covered)
        result->steal = whole(
            (double)result->steal * (double)result->covered / (double)sums->spans[TG_STEAL_TIME], INT64_MAX);
    result->cores = gauge(sums, TG_ALLOWED_CORES);
    result->core_list = detail_of(sums, TG_ALLOWED_CORES);
    result->threads = gauge(sums, TG_ALL_THREADS);
    result->busy_threads = gauge(sums, TG_BUSY_THREADS);
    result->scanned = sums->spans[TG_NEIGHBOUR_SCAN];
    result->runnable_in_scans = sums->counts[TG_NEIGHBOUR_SCAN];
    TG_SORT(result->neighbours, by_time);
    result->neighbours.count = TG_MIN(result->neighbours.count, MAX_NEIGHBOURS);
    choose_gpu(result, sums->gpus);
    result->infiniband_waits = sums->counts[TG_INFINIBAND_WAITS];
    result->infiniband_errors = sums->counts[TG_INFINIBAND_ERRORS];
    result->infiniband_error = detail_of(sums, TG_INFINIBAND_ERRORS);
}

struct search {
    struct tg_surroundings *result;
    int64_t pid_namespace;
    int rank;
};

/* Ranks in containers of their own may have the same process ids. */
static bool match_processes(void *context, const struct tg_batch *batch)
{
    const struct search *search = context;
    for (size_t i = 0; i < batch->readings.count; i++) {
        const struct tg_reading *reading = &batch->readings.items[i];
        if (reading->value != search->pid_namespace ||
            strcmp(tg_batch_string(batch, reading->name), tg_reading_name(TG_OWN_PROCESS)) != 0)
            continue;
        for (size_t j = 0; j < search->result->neighbours.count; j++)
            if (search->result->neighbours.items[j].process == reading->process)
                search->result->neighbours.items[j].rank = search->rank;
    }
    return true;
}

/* Every batch lists its rank's processes, so a few batches of each rank on the host are enough. */
static bool name_ranks(struct search search, const struct tg_trace *trace, int rank, struct tg_interval time)
{
    struct tg_selection selection = {.times = time};
    bool read = true;
    for (search.rank = 0; read && search.rank < trace->world_size; search.rank++)
        if (tg_trace_recorded(trace, search.rank) && tg_share_a_host(trace, rank, search.rank))
            read =
                tg_for_some_readings(trace, &selection, search.rank, FEW_BATCHES, match_processes, &search);
    return read;
}

static void free_sums(struct sums *sums)
{
    for (int name = 0; name < TG_READING_NAME_COUNT; name++) {
        for (size_t i = 0; i < sums->tallies[name].count; i++)
            free(sums->tallies[name].items[i].detail);
        free(sums->tallies[name].items);
    }
}

bool tg_read_surroundings(struct tg_surroundings *surroundings, const struct tg_trace *trace,
                          const struct tg_selection *selection, int rank, const struct tg_interval *times,
                          size_t count)
{
    *surroundings = (struct tg_surroundings){0};
    if (count == 0)
        return true;
    struct sums sums = {.result = surroundings, .times = times, .time_count = count};
    struct tg_selection narrowed = *selection;
    if (narrowed.times.end == 0)
        narrowed.times = (struct tg_interval){times[0].first, times[count - 1].end};
    bool read = tg_for_some_readings(trace, &narrowed, rank, SIZE_MAX, add_batch, &sums);
    conclude(surroundings, &sums);
    struct search search = {surroundings, heaviest(&sums.tallies[TG_OWN_PROCESS]).value, 0};
    if (read && surroundings->neighbours.count > 0 && tg_trace_recorded(trace, rank))
        read = name_ranks(search, trace, rank, narrowed.times);
    free_sums(&sums);
    return read;
}

bool tg_survey_surroundings(struct tg_surroundings *surroundings, const struct tg_trace *trace,
                            const struct tg_selection *selection, int rank)
{
    *surroundings = (struct tg_surroundings){0};
    struct tg_interval always = {INT64_MIN, INT64_MAX};
    struct sums sums = {.result = surroundings, .times = &always, .time_count = 1};
    bool read = tg_for_some_readings(trace, selection, rank, FEW_BATCHES, add_batch, &sums);
    conclude(surroundings, &sums);
    free_sums(&sums);
    return read;
}

void tg_surroundings_free(struct tg_surroundings *surroundings)
{
    free(surroundings->core_list);
    free(surroundings->neighbours.items);
    free(surroundings->infiniband_error);
    *surroundings = (struct tg_surroundings){0};
}

/* Threads that take turns are all busy, and yet need only one core. */
bool tg_has_too_many_threads(const struct tg_surroundings *surroundings)
{
    return surroundings->cores > 0 && surroundings->busy_threads > surroundings->cores &&
           surroundings->runnable > surroundings->covered / 4 &&
           (double)surroundings->running_or_runnable >
               1.2 * surroundings->cores * (double)surroundings->covered;
}

bool tg_is_throttled(const struct tg_surroundings *surroundings)
{
    return surroundings->throttled > surroundings->covered / 50 &&
           surroundings->throttled > surroundings->runnable / TG_MAX(surroundings->busy_threads, 1) / 4;
}

/* While a cgroup stops the rank, others use its core without harm. */
bool tg_is_crowded(const struct tg_surroundings *surroundings)
{
    int64_t waited = surroundings->runnable / TG_MAX(surroundings->busy_threads, 1), taken = 0;
    if (tg_is_throttled(surroundings) && surroundings->throttled > waited / 3 * 2)
        return false;
    for (size_t i = 0; i < surroundings->neighbours.count; i++)
        add_to(&taken, surroundings->neighbours.items[i].time);
    return taken > TG_MIN(surroundings->runnable_in_scans, surroundings->scanned) / 4;
}
