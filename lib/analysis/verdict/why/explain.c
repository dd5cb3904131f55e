#include "analysis/verdict/why/explain.h"

#include <math.h>

#include "analysis/verdict/describe.h"
#include "analysis/verdict/why/autograd.h"
#include "analysis/verdict/why/functions.h"
#include "analysis/verdict/why/gaps.h"
#include "analysis/verdict/why/gil.h"
#include "analysis/verdict/why/gpu_work.h"
#include "analysis/verdict/why/loaders.h"
#include "analysis/verdict/why/mechanism.h"
#include "core/clock.h"

/* Readings are further apart than this, so closer pieces of time are one to them. */
#define READING_GRAIN (10 * TG_MILLISECOND)

enum {
    /* Reading a rank's events again takes long, so that is done for only this many on each side. */
    MAX_RANKS_READ = 8
};

struct side {
    struct tg_side_evidence evidence;
    int rank; /* The side's heaviest rank stands for it in the readings. */
    TG_ARRAY(struct tg_interval) times;
    int last_rank_read;
};

struct inquiry {
    struct tg_delay delay;
    double *weights;
    struct side sides[TG_SIDE_COUNT];
    struct tg_state_sums threads[TG_SIDE_COUNT], team[TG_SIDE_COUNT];
    struct tg_cut_times cut_times;
    struct tg_stack_sums stacks;
    struct tg_gap_sums gaps;
    struct tg_gpu_sums gpu_work;
    struct tg_awaited_sums loaders, gil_holders;
    struct tg_compared_time time; /* It is that of the present rank and section. */
    bool lacks_native_stacks;
    double awaits_autograd; /* The late ranks were sampled for this long in that wait. */
    double awaits_loader;   /* The same holds for the wait for a loader's workers. */
};

struct rank_data {
    int rank;
    struct tg_sampled_threads threads;
    struct tg_frames frames;
};

static void choose_ranks(struct inquiry *inquiry, const struct tg_activity_table *table)
{
    size_t world_size = (size_t)table->trace->world_size;
    double *sums = tg_allocate(TG_SIDE_COUNT * world_size, sizeof *sums);
    for (size_t cell = 0; cell < table->cells.count; cell++) {
        size_t side = inquiry->weights[cell] > 0 ? TG_OWN_SIDE : TG_PEERS_SIDE;
        sums[side * world_size + (size_t)tg_rank_of(&table->periods, cell)] += fabs(inquiry->weights[cell]);
    }
    for (size_t index = 0; index < TG_SIDE_COUNT; index++) {
        struct side *side = &inquiry->sides[index];
        const double *of_rank = sums + index * world_size;
        for (int rank = 0, read = 0; rank < table->trace->world_size; rank++) {
            side->rank = of_rank[rank] > of_rank[side->rank] ? rank : side->rank;
            if (of_rank[rank] > 0 && read++ < MAX_RANKS_READ)
                side->last_rank_read = rank;
        }
    }
    free(sums);
}

static void begin(struct inquiry *inquiry, struct tg_delay delay, const struct tg_activity_table *table,
                  const struct tg_peers *peers)
{
    *inquiry = (struct inquiry){delay, tg_weigh_cells(delay.candidate, table, peers)};
    double ranks = delay.candidate->scope == TG_SCOPE_MOVING ? 1 : (double)delay.candidate->ranks.count;
    for (size_t cell = 0; cell < table->cells.count; cell++)
        inquiry->weights[cell] /= ranks;
    choose_ranks(inquiry, table);
}

static void add_time(struct side *side, struct tg_interval time)
{
    struct tg_interval *last = side->times.count > 0 ? &TG_LAST(side->times) : NULL;
    if (last && time.first >= last->first && time.first <= last->end + READING_GRAIN)
        last->end = TG_MAX(last->end, time.end);
    else
        TG_APPEND(side->times, time);
}

/* Joins the times of different threads and sections too. */
static void order_times(struct side *side)
{
    TG_SORT(side->times, tg_compare_intervals);
    size_t count = side->times.count;
    side->times.count = 0;
    for (size_t i = 0; i < count; i++)
        add_time(side, side->times.items[i]);
}

/* Returns whether the rank's events should be read for this delay. */
static bool add_compared_time(struct inquiry *inquiry, int rank)
{
    bool is_read = false;
    for (size_t track = 0; track < inquiry->time.count; track++) {
        for (size_t i = 0; i < inquiry->time.items[track].pieces.count; i++) {
            struct tg_compared_piece piece = inquiry->time.items[track].pieces.items[i];
            struct side *side = &inquiry->sides[piece.side];
            side->evidence.compared += piece.weight * (double)(piece.end - piece.begin);
            is_read |= rank <= side->last_rank_read;
            if (rank == side->rank)
                add_time(side, (struct tg_interval){piece.begin, piece.end});
        }
    }
    return is_read;
}

static void add_openmp_time(struct tg_side_evidence *evidence, enum tg_openmp_role role, bool is_team,
                            enum tg_sample_state state, double weight)
{
    if (is_team && (role == TG_IN_A_REGION || role == TG_WAITS_FOR_LOCK))
        evidence->team_in_regions[role == TG_IN_A_REGION ? state : TG_BLOCKED] += weight;
    if (is_team && (role == TG_WAITS_FOR_TEAM || role == TG_WAITS_FOR_LOCK))
        evidence->team_in_openmp[state] += weight;
    else if (role == TG_WAITS_FOR_TEAM)
        evidence->in_openmp[state] += weight;
    else if (role == TG_WAITS_FOR_LOCK && state == TG_RUNNING)
        evidence->spun_for_locks += weight;
}

static void add_gil_time(struct inquiry *inquiry, const struct tg_frames *frames,
                         const struct tg_place *const *stack, size_t depth, enum tg_sample_state state,
                         enum tg_side side, bool is_team, double weight)
{
    struct tg_side_evidence *evidence = &inquiry->sides[side].evidence;
    if (!is_team && state == TG_BLOCKED && tg_awaits_gil(frames, stack, depth))
        evidence->awaits_gil += weight;
    if (is_team && state == TG_RUNNING && tg_holds_gil(frames, stack, depth)) {
        evidence->team_holds_gil += weight;
        tg_add_awaited_stack(&inquiry->gil_holders, frames, stack, depth, state, side, weight);
    }
}

/* Of the team's threads, only the stacks of parallel regions count. Any other may be about its own business.
 */
static void add_thread(struct inquiry *inquiry, const struct tg_compared_track *track,
                       const struct tg_thread_samples *thread, const struct rank_data *data, bool is_team)
{
    const struct tg_frames *frames = &data->frames;
    struct tg_state_sums *sums = is_team ? inquiry->team : inquiry->threads;
    tg_add_thread_times(sums, &inquiry->cut_times, data->rank, track, thread);
    for (size_t i = 0; i < thread->samples.count; i++) {
        const struct tg_sample *sample = &thread->samples.items[i];
        const struct tg_compared_piece *piece = tg_piece_at(track, sample->time);
        if (!piece)
            continue;
        const struct tg_place *stack[TG_MAX_STACK_DEPTH];
        size_t depth = tg_stack_of(frames, sample->frame, stack);
        enum tg_openmp_role role = tg_openmp_role_of(frames, stack, depth);
        double weight = piece->weight * (double)sample->weight;
        bool awaits_autograd = false;
        if (role == TG_OUTSIDE_OPENMP) {
            role = tg_autograd_role_of(frames, stack, depth);
            awaits_autograd = role == TG_WAITS_FOR_TEAM && !is_team;
        }
        inquiry->awaits_autograd += awaits_autograd && piece->side == TG_OWN_SIDE ? weight : 0;
        if (piece->side == TG_OWN_SIDE && !is_team && tg_awaits_loader(frames, stack, depth))
            inquiry->awaits_loader += weight;
        add_gil_time(inquiry, frames, stack, depth, sample->state, piece->side, is_team, weight);
        tg_add_sample(&sums[piece->side], sample->state, weight);
        add_openmp_time(&inquiry->sides[piece->side].evidence, role, is_team, sample->state, weight);
        /* The caller of `backward` would hide the function that autograd's thread is in. */
        if (depth == 0 || awaits_autograd || (is_team && role != TG_IN_A_REGION && role != TG_WAITS_FOR_LOCK))
            continue;
        uint32_t node =
            tg_call_tree_add(&inquiry->delay.finding->why.tree, frames, stack, depth, piece->side, weight);
        /* A stripped library may not show that a wait is for a lock, so each wait counts as blocked time. */
        bool waits = role == TG_WAITS_FOR_TEAM || role == TG_WAITS_FOR_LOCK;
        tg_add_stack(&inquiry->stacks, node, stack, depth, waits ? TG_BLOCKED : sample->state, piece->side,
                     weight);
    }
}

/* A thread that has no compared time of its own belongs to the team of its process's busiest thread. */
static void add_samples(struct inquiry *inquiry, const struct rank_data *data)
{
    for (size_t i = 0; i < data->threads.each.count; i++) {
        const struct tg_thread_samples *thread = &data->threads.each.items[i];
        const struct tg_compared_track *own = NULL, *leader = NULL;
        for (size_t k = 0; k < inquiry->time.count; k++) {
            const struct tg_compared_track *track = &inquiry->time.items[k];
            if (track->track.process != thread->track.process || track->track.device != TG_NONE)
                continue;
            own = track->track.id == thread->track.id ? track : own;
            leader = !leader || track->length > leader->length ? track : leader;
        }
        if (leader)
            add_thread(inquiry, own ? own : leader, thread, data, !own);
    }
    inquiry->lacks_native_stacks |= data->threads.lacks_native_stacks;
}

/* A rank's workers weigh as it does. A delay that moves has no side for them. */
static void add_loader_workers(struct inquiry *inquiry, const struct rank_data *data, struct tg_interval time)
{
    const struct tg_compared_track *track = inquiry->time.items;
    if (inquiry->delay.candidate->scope == TG_SCOPE_MOVING || track->pieces.count == 0)
        return;
    struct tg_compared_piece piece = TG_LAST(track->pieces);
    tg_add_loader_workers(&inquiry->loaders, &data->threads, &data->frames, time,
                          piece.side == TG_OWN_SIDE ? piece.weight : -piece.weight);
}

static bool is_on_gpus(const struct inquiry *inquiry)
{
    return tg_subject_class(inquiry->delay.candidate->subject) == TG_GPU_WORK;
}

static bool add_rank(struct inquiry *inquiries, size_t count, const struct tg_sections *sections, int rank)
{
    struct tg_selection selection = tg_section_selection(sections, sections->current);
    struct rank_data data = {rank};
    TG_ARRAY(struct tg_gap_task) tasks = {0};
    bool read = true, has_data = false;
    for (struct inquiry *inquiry = inquiries; inquiry < inquiries + count; inquiry++) {
        inquiry->time = tg_find_compared_time(&sections->graph, sections->periods, rank,
                                              inquiry->delay.candidate->subject, inquiry->weights);
        bool wants_events = add_compared_time(inquiry, rank);
        if (is_on_gpus(inquiry))
            read = read && tg_add_gpu_work(&inquiry->gpu_work, &inquiry->time, sections, rank, wants_events);
        if (!read || inquiry->time.count == 0 || is_on_gpus(inquiry))
            continue;
        if (!has_data)
            read = tg_read_sampled_threads(&data.threads, sections->trace, &selection, rank) &&
                   tg_read_frames(sections->trace, rank, &data.frames);
        has_data = true;
        add_samples(inquiry, &data);
        add_loader_workers(inquiry, &data, sections->graph.owned);
        if (wants_events && tg_subject_class(inquiry->delay.candidate->subject) == TG_HOST_WORK)
            TG_APPEND(tasks, (struct tg_gap_task){&inquiry->gaps, &inquiry->time});
    }
    read = read && (tasks.count == 0 ||
                    tg_add_gaps(tasks.items, tasks.count, sections->trace, &selection, rank, &data.frames));
    for (size_t i = 0; i < count; i++)
        tg_compared_time_free(&inquiries[i].time);
    free(tasks.items);
    tg_sampled_threads_free(&data.threads);
    tg_frames_free(&data.frames);
    return read;
}

/* The sections must come from the last to the first. */
static bool add_section(struct inquiry *inquiries, size_t count, struct tg_sections *sections, size_t index)
{
    struct tg_interval owned = sections->bounds.items[index].owned;
    for (size_t i = 0; i < count; i++)
        inquiries[i].cut_times.section = owned;
    bool read = tg_sections_load(sections, index, NULL);
    for (int rank = 0; read && rank < sections->trace->world_size; rank++)
        read = add_rank(inquiries, count, sections, rank);
    for (size_t i = 0; i < count; i++)
        tg_add_cut_times(&inquiries[i].cut_times, index > 0 ? owned.first : INT64_MIN);
    return read;
}

static void name_cause(struct tg_finding *finding)
{
    if (!tg_is_unannotated(finding))
        return;
    free(finding->cause);
    finding->cause = tg_format("%s", tg_function_at(&finding->why, finding->why.function));
}

/* A shortfall that chance could explain does not count. */
static double unsampled_cpu_time(const struct inquiry *inquiry)
{
    const struct tg_state_sums *own = &inquiry->threads[TG_OWN_SIDE];
    double shortfall =
        own->running.least - own->sampled[TG_RUNNING] - TG_MIN_STANDARD_ERRORS * sqrt(own->squares);
    return fmin(shortfall, (double)inquiry->delay.finding->why.surroundings.system_time);
}

static void find_other_causes(struct inquiry *inquiry, const double sampled[TG_MECHANISM_COUNT])
{
    struct tg_explanation *why = &inquiry->delay.finding->why;
    for (enum tg_mechanism mechanism = TG_COMPUTING; mechanism < TG_MECHANISM_COUNT; mechanism++) {
        /* Waiting for a core has no function, and `runnable` tells of it. */
        if (mechanism == why->mechanism || mechanism == TG_CPU_CONTENTION ||
            why->shares[mechanism] < tg_default_parameters.comparable)
            continue;
        struct tg_explanation part = {mechanism, .tree = why->tree};
        tg_find_function(&part, &inquiry->stacks, sampled[mechanism]);
        TG_APPEND(why->others, (struct tg_other_cause){mechanism, part.function, part.location});
    }
}

static void find_awaited_code(struct inquiry *inquiry, double extra)
{
    struct tg_explanation *why = &inquiry->delay.finding->why;
    if (2 * inquiry->awaits_loader >= extra)
        why->is_in_loader_workers = tg_find_awaited_function(why, &inquiry->loaders, extra);
    else if (tg_is_blocked_by_gil(&inquiry->sides[TG_OWN_SIDE].evidence,
                                  &inquiry->sides[TG_PEERS_SIDE].evidence))
        why->holds_gil = tg_find_awaited_function(why, &inquiry->gil_holders, extra);
}

static void find_code(struct inquiry *inquiry, double extra)
{
    struct tg_explanation *why = &inquiry->delay.finding->why;
    if (why->mechanism == TG_BLOCKING_CALL)
        find_awaited_code(inquiry, extra);
    bool has_samples = why->function || tg_find_function(why, &inquiry->stacks, extra);
    if (why->function) {
        name_cause(inquiry->delay.finding);
        return;
    }
    if (inquiry->lacks_native_stacks && why->mechanism != TG_BLOCKING_CALL)
        why->why_no_function = "the system refused to sample running code; see 'tracegather doctor'";
    else if (why->mechanism != TG_BLOCKING_CALL && 2 * unsampled_cpu_time(inquiry) >= extra &&
             why->tree.nodes.count > 0)
        why->why_no_function =
            "most of that time is in the kernel, where the system does not let this user sample";
    else if (has_samples)
        why->why_no_function = "no one function of the program's own holds most of that time";
    else if (why->tree.nodes.count > 0)
        why->why_no_function = "the samples are too few; record more steps, or raise --sample-rate";
    tg_find_gap(why, &inquiry->gaps,
                (double[]){inquiry->sides[TG_OWN_SIDE].evidence.compared,
                           inquiry->sides[TG_PEERS_SIDE].evidence.compared});
}

static void judge_hosts(struct inquiry *inquiry)
{
    struct tg_explanation *why = &inquiry->delay.finding->why;
    for (int side = 0; side < TG_SIDE_COUNT; side++) {
        struct tg_side_evidence *evidence = &inquiry->sides[side].evidence;
        inquiry->threads[side].compared = evidence->compared;
        evidence->threads = tg_estimate_states(&inquiry->threads[side]);
        tg_scale_blocked_stacks(&inquiry->stacks, side,
                                tg_blocked_per_sampled(&inquiry->threads[side], evidence->threads));
        evidence->team = tg_estimate_states(&inquiry->team[side]);
        evidence->collecting =
            inquiry->gaps.collecting[side] * tg_gap_scale(&inquiry->gaps, side, evidence->compared);
    }
    inquiry->stacks.cpu_time = inquiry->sides[TG_OWN_SIDE].evidence.threads.running;
    double sampled[TG_MECHANISM_COUNT] = {0};
    tg_find_mechanism(why, &inquiry->sides[TG_OWN_SIDE].evidence, &inquiry->sides[TG_PEERS_SIDE].evidence,
                      sampled);
    const double *waited = inquiry->sides[TG_OWN_SIDE].evidence.in_openmp;
    why->team_is_autograds = 2 * inquiry->awaits_autograd > waited[TG_RUNNING] + waited[TG_BLOCKED];
    /* Inside MPI a thread spins or sleeps whatever holds it up, so only waiting for a core says anything
     * there. */
    if (tg_subject_class(inquiry->delay.candidate->subject) != TG_HOST_WORK) {
        why->mechanism = why->mechanism == TG_CPU_CONTENTION ? TG_CPU_CONTENTION : TG_NO_MECHANISM;
        for (int mechanism = 0; mechanism < TG_MECHANISM_COUNT; mechanism++)
            why->shares[mechanism] = mechanism == TG_CPU_CONTENTION ? why->shares[mechanism] : 0;
        return;
    }
    find_other_causes(inquiry, sampled);
    if (why->mechanism != TG_CPU_CONTENTION)
        find_code(inquiry, sampled[why->mechanism]);
}

static bool conclude(struct inquiry *inquiry, const struct tg_sections *sections)
{
    struct tg_explanation *why = &inquiry->delay.finding->why;
    struct tg_surroundings of_peer = {0}, *surroundings[] = {&why->surroundings, &of_peer};
    bool read = true;
    if (is_on_gpus(inquiry))
        tg_locate_gpu_work(inquiry->delay.finding, &inquiry->delay.candidate->ranks, &inquiry->gpu_work);
    if (!tg_has_sampled_batches(sections->trace))
        return true;
    for (int index = 0; read && index < TG_SIDE_COUNT; index++) {
        struct side *side = &inquiry->sides[index];
        order_times(side);
        side->evidence.surroundings = surroundings[index];
        read = tg_read_surroundings(surroundings[index], sections->trace, &sections->selection, side->rank,
                                    side->times.items, side->times.count);
    }
    why->rank = inquiry->sides[TG_OWN_SIDE].rank;
    if (read && is_on_gpus(inquiry))
        tg_find_gpu_mechanism(why, &why->surroundings, &of_peer);
    else if (read)
        judge_hosts(inquiry);
    tg_surroundings_free(&of_peer);
    return read;
}

static void end(struct inquiry *inquiry)
{
    free(inquiry->weights);
    free(inquiry->cut_times.parts.items);
    for (int side = 0; side < TG_SIDE_COUNT; side++)
        free(inquiry->sides[side].times.items);
    tg_stack_sums_free(&inquiry->stacks);
    tg_gap_sums_free(&inquiry->gaps);
    tg_gpu_sums_free(&inquiry->gpu_work);
    tg_awaited_sums_free(&inquiry->loaders);
    tg_awaited_sums_free(&inquiry->gil_holders);
}

bool tg_explain_delays(const struct tg_delay *delays, size_t delay_count, struct tg_sections *sections,
                       const struct tg_activity_table *table, const struct tg_peers *peers)
{
    struct inquiry *inquiries = tg_allocate(delay_count, sizeof *inquiries);
    bool has_samples = tg_has_sampled_batches(sections->trace);
    size_t count = 0;
    for (size_t i = 0; i < delay_count; i++)
        if (has_samples || tg_subject_class(delays[i].candidate->subject) == TG_GPU_WORK)
            begin(&inquiries[count++], delays[i], table, peers);
    bool read = true;
    /* The replay has left the last section in memory. */
    for (size_t index = sections->bounds.count; read && count > 0 && index-- > 0;)
        read = add_section(inquiries, count, sections, index);
    for (size_t i = 0; i < count; i++) {
        read = read && conclude(&inquiries[i], sections);
        end(&inquiries[i]);
    }
    free(inquiries);
    return read;
}
