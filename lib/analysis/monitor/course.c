#include "analysis/monitor/course.h"

#include <string.h>

#include "analysis/monitor/routines.h"
#include "core/clock.h"

#define SHORTEST_BLOCK (250 * TG_MILLISECOND)

/* A rank that lags further behind has ended or lost its agent, and must not blind the monitor to the others.
 */
#define LONGEST_LAG (90 * TG_SECOND)

enum {
    /* The periods must last from one shipment of summaries to the next, and back to the start of a slowdown.
     */
    MAX_CELLS = 1 << 22,
    MIN_PERIODS = 256,
    MAX_PERIODS = 1 << 15,
    CHORE_PART = 10, /* of a period */
};

static void start_again(struct tg_course *course)
{
    course->first = course->next = course->newest = course->all_sent_until = TG_NONE;
    course->block_count = course->chores = course->periods_seen = 0;
    course->blocks[0] = (struct tg_course_block){0};
    memset(tg_cells_of_block(course, 0), 0, (size_t)course->world_size * sizeof *course->block_cells);
    for (int rank = 0; rank < course->world_size; rank++)
        course->ranks[rank].next = 0;
}

void tg_course_open(struct tg_course *course, int world_size, const char *recorded)
{
    size_t ranks = (size_t)world_size, capacity = TG_MAX(TG_MIN(MAX_CELLS / ranks, MAX_PERIODS), MIN_PERIODS);
    *course = (struct tg_course){
        .world_size = world_size,
        .ranks = tg_allocate(ranks, sizeof *course->ranks),
        .capacity = capacity,
        .periods = tg_allocate(capacity, sizeof *course->periods),
        .cells = tg_allocate(capacity * ranks, sizeof *course->cells),
        .block_cells = tg_allocate((TG_COMPARED_BLOCKS + 1) * ranks, sizeof *course->block_cells),
        .scratch = tg_allocate(ranks, sizeof *course->scratch)};
    for (int rank = 0; rank < world_size; rank++)
        course->ranks[rank].is_awaited = tg_list_contains(recorded, rank);
    start_again(course);
}

void tg_course_free(struct tg_course *course)
{
    free(course->ranks);
    free(course->periods);
    free(course->cells);
    free(course->block_cells);
    free(course->scratch);
}

static struct tg_course_period *place_of(const struct tg_course *course, int64_t number)
{
    return &course->periods[(size_t)number % course->capacity];
}

/* A place that has never been used has no start. */
static struct tg_course_period *find(const struct tg_course *course, int64_t number)
{
    struct tg_course_period *period = number >= 0 ? place_of(course, number) : NULL;
    return period && period->number == number && period->start ? period : NULL;
}

const struct tg_course_period *tg_course_period(const struct tg_course *course, int64_t number)
{
    return number >= course->first && number < course->next ? find(course, number) : NULL;
}

/* Returns the period to which a summary belongs, or NULL if that is over. */
static struct tg_course_period *period_for(struct tg_course *course, int rank, int64_t number, int64_t start)
{
    course->ranks[rank] = (struct tg_course_rank){TG_MAX(course->ranks[rank].next, number + 1), true};
    if (course->first == TG_NONE)
        course->first = course->next = number;
    course->newest = TG_MAX(course->newest, number);
    course->next = TG_MAX(course->next, number + 1 - (int64_t)course->capacity);
    if (number < course->next)
        return NULL;
    if (!find(course, number)) {
        *place_of(course, number) = (struct tg_course_period){number, start, course->has_steps ? 1 : 0};
        memset((void *)tg_cells_of_period(course, number), 0,
               (size_t)course->world_size * sizeof *course->cells);
    }
    return place_of(course, number);
}

bool tg_course_add(struct tg_course *course, int rank, const struct tg_batch *batch, int64_t to_wall)
{
    bool starts_again = false;
    struct tg_course_period *period = NULL;
    struct tg_course_cell *cell = NULL;
    for (size_t i = 0; i < batch->summaries.count; i++) {
        const struct tg_summary_row *row = &batch->summaries.items[i];
        if (row->step != TG_NONE && !course->has_steps) {
            starts_again = course->has_steps = true;
            start_again(course);
        }
        if (row->kind == TG_SUMMARY_LENGTH) {
            int64_t start = row->start + to_wall;
            int64_t number = course->has_steps ? row->step : tg_timed_summary_number(start);
            period = number >= 0 ? period_for(course, rank, number, start) : NULL;
            cell = period ? (struct tg_course_cell *)tg_cells_of_period(course, number) + rank : NULL;
            if (cell)
                *cell = (struct tg_course_cell){(float)row->value};
        } else if (cell && row->kind == TG_SUMMARY_WORK) {
            cell->work += (float)row->value;
            period->has_chore |= (float)row->value >= cell->length / CHORE_PART &&
                                 tg_is_chore(tg_batch_string(batch, row->name));
        } else if (cell && row->kind == TG_SUMMARY_OPERATIONS && !course->has_steps) {
            period->progress = tg_saturated_sum(period->progress, row->value);
        }
        course->is_blind |= row->kind == TG_SUMMARY_GPU_OPERATIONS;
    }
    return starts_again;
}

static void find_how_far_all_have_sent(struct tg_course *course)
{
    const struct tg_course_period *next = find(course, course->next), *newest = find(course, course->newest);
    bool is_overdue = next && newest && newest->start - next->start > LONGEST_LAG &&
                      course->newest - course->next > MIN_PERIODS / 8;
    course->all_sent_until = course->newest + 1;
    for (struct tg_course_rank *rank = course->ranks; rank < course->ranks + course->world_size; rank++) {
        rank->is_awaited &= !is_overdue || rank->next > course->next;
        if (rank->is_awaited)
            course->all_sent_until = TG_MIN(course->all_sent_until, rank->next);
    }
}

static int by_value(const void *a, const void *b)
{
    return TG_COMPARE(*(const float *)a, *(const float *)b);
}

/* Sorts the lengths or the works of the ranks that are present into `scratch`, and returns their number. */
static size_t sort_cells(struct tg_course *course, const struct tg_course_cell *cells, bool of_work)
{
    size_t count = 0;
    for (int rank = 0; rank < course->world_size; rank++)
        if (cells[rank].length > 0)
            course->scratch[count++] = of_work ? cells[rank].work : cells[rank].length;
    tg_sort(course->scratch, count, sizeof *course->scratch, by_value);
    return count;
}

static void describe(struct tg_course *course, struct tg_course_period *period)
{
    const struct tg_course_cell *cells = tg_cells_of_period(course, period->number);
    size_t count = sort_cells(course, cells, false);
    if (count == 0)
        return;
    period->length = course->scratch[count / 2];
    period->longest = course->scratch[count - 1];
    sort_cells(course, cells, true);
    period->low_work = course->scratch[(count - 1) / 2];
    period->high_work = course->scratch[count / 2];
    period->most_work = course->scratch[count - 1];
    while (cells[period->busiest].work < period->most_work)
        period->busiest++;
}

/* The other ranks may wait for a chore only in their next step. A name that comes in most periods is the
 * program's real work, such as `evaluate_forces`. */
static void leave_out_chores(struct tg_course *course, struct tg_course_period *period)
{
    course->periods_seen++;
    course->chores += period->has_chore ? 1 : 0;
    bool is_chore = period->has_chore && 2 * course->chores < course->periods_seen;
    period->is_left_out = is_chore || course->follows_chore;
    course->follows_chore = is_chore;
}

static void add_to_block(struct tg_course *course, const struct tg_course_period *period)
{
    struct tg_course_block *block = &course->blocks[course->block_count % TG_KEPT_BLOCKS];
    if (block->length == 0)
        *block = (struct tg_course_block){{period->number}, period->start};
    block->periods.end = period->number + 1;
    block->progress = tg_saturated_sum(block->progress, period->progress);
    block->length += period->length;
    const struct tg_course_cell *cells = tg_cells_of_period(course, period->number);
    struct tg_course_cell *sums = tg_cells_of_block(course, course->block_count);
    for (int rank = 0; rank < course->world_size; rank++) {
        sums[rank].length += cells[rank].length;
        sums[rank].work += cells[rank].work;
    }
    if (block->length < SHORTEST_BLOCK || period->progress == 0)
        return;
    course->block_count++;
    course->blocks[course->block_count % TG_KEPT_BLOCKS] = (struct tg_course_block){0};
    memset(tg_cells_of_block(course, course->block_count), 0, (size_t)course->world_size * sizeof *sums);
}

const struct tg_course_period *tg_course_advance(struct tg_course *course)
{
    if (course->first != TG_NONE && course->next >= course->all_sent_until)
        find_how_far_all_have_sent(course);
    while (course->next < course->all_sent_until) {
        struct tg_course_period *period = find(course, course->next++);
        if (!period)
            continue;
        describe(course, period);
        leave_out_chores(course, period);
        if (!period->is_left_out)
            add_to_block(course, period);
        return period;
    }
    return NULL;
}
