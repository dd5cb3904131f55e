#include "analysis/verdict/blind_spots.h"

#include "analysis/known_names.h"
#include "analysis/verdict/idle_stages.h"
#include "analysis/verdict/stuck_work.h"
#include "analysis/verdict/summed/doubts.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum blind_spot {
    BY_THE_TRACER,
    BY_CLOCKS,
    BY_UNMATCHED,
    BY_NAMELESS_PEERS,
    BY_POLLING,
    BY_STALLED_GPUS,
    BY_UNKNOWN_CAUSES,
    BY_MISSING_RANKS,
    BLIND_SPOT_COUNT,
};

#define ADVICE_FOR_PEERS "'tracegather run' records the peers of MPI, gloo, and NCCL 2.25 or later"

#define UNRECORDED_MPI_CALLS \
    "nsys leaves out probes, neighbourhood collectives and the making of communicators, so a wait in those " \
    "looks like work; 'tracegather run' records them"

/* A job that communicates less often than this may do all its waiting in such calls. */
#define FEWEST_MATCHES 3

/* Each text completes a sentence that begins "N% of the time". */
static const char *const explanations[BLIND_SPOT_COUNT] = {
    [BY_THE_TRACER] = "is the tracer's own, or is spent waiting for it; record fewer sources or longer "
                      "windows, after a warm-up",
    [BY_CLOCKS] = "is spent in waits no longer than the bound on the clocks' error; see 'tracegather info', "
                  "and record a run "
                  "that ends cleanly, which measures the clocks again",
    [BY_UNMATCHED] = "is spent in communication whose other side is unknown; record the same steps on all "
                     "ranks that talk to each other",
    [BY_NAMELESS_PEERS] =
        "is spent in sends and receives whose peer the trace does not name, and their times do "
        "not tell it; " ADVICE_FOR_PEERS,
    [BY_POLLING] = "lies between tests for a message that cannot arrive yet, which may be work or waiting; "
                   "mark the work with "
                   "ranges, or wait with a blocking call",
    [BY_STALLED_GPUS] = "passes while GPUs that have work wait for something that was not recorded; if that "
                        "is communication by "
                        "a kernel of the program's own, name it with --comm-kernels",
    [BY_UNKNOWN_CAUSES] =
        "is spent in waits whose cause was not recorded; record more steps in a row, on all ranks",
    [BY_MISSING_RANKS] =
        "is spent in communication, perhaps waiting for a rank that is left out; record and select all ranks",
};

/* More steps would not match such communication. A message's other end may name its peer, so half is enough.
 */
static bool lacks_peers(const struct tg_activity_table *table)
{
    return table->peerless_endpoints > 0 && 2 * table->peerless_endpoints >= table->lone_endpoints;
}

static int64_t exposed_unmatched(const struct tg_activity_table *table, int rank)
{
    return tg_usage_of(table, rank, TG_UNMATCHED).exposed;
}

/* Returns an allocated description of the largest blind spot, or NULL if all together are not notable. */
static char *describe_blind_time(const struct tg_activity_table *table, int selected,
                                 const struct tg_parameters *parameters)
{
    int64_t times[BLIND_SPOT_COUNT] = {0}, all = 0, waiting = 0, waited = 0, blind = 0;
    for (int index = 0; index < table->trace->world_size; index++) {
        const struct tg_rank_totals *rank = &table->ranks[index];
        for (int time_class = 0; time_class < TG_TIME_CLASS_COUNT; time_class++)
            all += rank->time[time_class];
        waiting += rank->time[TG_WAITING];
        waited += rank->waited;
        times[BY_THE_TRACER] += rank->time[TG_TRACER];
        times[BY_POLLING] += rank->polled;
        times[BY_STALLED_GPUS] += rank->stalled;
        if (selected < table->trace->world_size)
            times[BY_MISSING_RANKS] += rank->time[TG_TRANSFER] + exposed_unmatched(table, index);
        else
            times[BY_UNMATCHED] += exposed_unmatched(table, index);
    }
    static const enum blind_spot of_unexplained[] = {[TG_BY_THE_TRACER] = BY_THE_TRACER,
                                                     [TG_WITHIN_CLOCK_ERROR] = BY_CLOCKS,
                                                     [TG_BY_UNMATCHED] = BY_UNMATCHED,
                                                     [TG_BY_UNKNOWN] = BY_UNKNOWN_CAUSES};
    for (int kind = 0; kind < TG_UNEXPLAINED_COUNT; kind++)
        times[of_unexplained[kind]] +=
            (int64_t)((double)table->unexplained[kind] * (double)waiting / (double)TG_MAX(waited, 1));
    int largest = 0;
    for (int kind = 0; kind < BLIND_SPOT_COUNT; kind++) {
        blind += times[kind];
        largest = times[kind] > times[largest] ? kind : largest;
    }
    if (blind == 0 || (double)blind < parameters->notable * (double)all)
        return NULL;
    double share = (double)TG_MIN(times[largest], all) / (double)all;
    largest = largest == BY_UNMATCHED && lacks_peers(table) ? BY_NAMELESS_PEERS : largest;
    return tg_format("%.0f%% of the time %s", 100 * share,
                     table->sums && largest == BY_UNKNOWN_CAUSES
                         ? "is spent in waits that no rank's work in the step summaries explains"
                         : explanations[largest]);
}

/* Returns an allocated warning if a rank spends so long in unseen calls that a finding could hide there, or
 * else NULL. */
static char *describe_unseen_calls(const struct tg_activity_table *table,
                                   const struct tg_parameters *parameters)
{
    int64_t *by_rank = tg_allocate((size_t)table->trace->world_size, sizeof *by_rank), most = 0;
    struct tg_usage longest = {0};
    for (size_t i = 0; i < table->usages.count; i++) {
        const struct tg_usage *usage = &table->usages.items[i];
        if (!tg_is_unseen_call(usage->effort.activity))
            continue;
        /* A host that NCCL holds up off its critical path can hide no more than its GPU has waited. */
        int64_t held = TG_MIN(usage->effort.held, table->ranks[usage->effort.rank].waited);
        int64_t time = TG_MAX(usage->exposed, held);
        by_rank[usage->effort.rank] += time;
        most = TG_MAX(most, by_rank[usage->effort.rank]);
        if (time > longest.exposed)
            longest = (struct tg_usage){usage->effort, time};
    }
    free(by_rank);
    if (most == 0 || (double)most < parameters->min_gain * (double)table->length)
        return NULL;
    const char *call = tg_activity_name(&table->names, longest.effort.activity);
    return tg_format(
        "ranks spend up to %.0f%% of the time in %s calls in which it cannot be seen for whom they "
        "wait, mostly in %s",
        100 * (double)most / (double)TG_MAX(table->length, most), tg_is_nccl_call(call) ? "NCCL" : "MPI",
        call);
}

/* Returns an allocated warning if a finding could hide in graphs that were recorded as a whole, or else NULL.
 * A rank that waits in such a graph seems to work, so `misleads` is set if a finding is about them. */
static char *describe_whole_graphs(const struct tg_verdict *verdict, const struct tg_activity_table *table,
                                   const struct tg_parameters *parameters, bool *misleads)
{
    int64_t most = 0;
    for (size_t i = 0; i < table->usages.count; i++) {
        const struct tg_usage *usage = &table->usages.items[i];
        if (strcmp(tg_activity_name(&table->names, usage->effort.activity), TG_WHOLE_GRAPH_NAME) == 0)
            most = TG_MAX(most, usage->exposed);
    }
    if (most == 0 || (double)most < parameters->min_gain * (double)table->length)
        return NULL;
    for (size_t i = 0; i < verdict->findings.count; i++)
        *misleads |= strcmp(verdict->findings.items[i].cause, TG_WHOLE_GRAPH_NAME) == 0;
    return tg_format(
        "ranks spend up to %.0f%% of the time in CUDA graphs whose kernels were not recorded, and a "
        "wait in them looks like work; record with nsys profile --cuda-graph-trace=node",
        100 * (double)most / (double)TG_MAX(table->length, most));
}

/* Returns an allocated warning if ranks that have no kernels but NCCL's wait there for much more than the
 * findings gain, or else NULL. The replay lacks their repeated waits, and those of a host that runs ahead. */
static char *describe_unseen_gpus(const struct tg_verdict *verdict, const struct tg_activity_table *table,
                                  const struct tg_parameters *parameters)
{
    int64_t all = 0, least = INT64_MAX;
    int count = 0, latest = 0;
    for (int rank = 0; rank < table->trace->world_size; rank++) {
        if (!table->ranks[rank].lacks_gpu_work)
            continue;
        int64_t waited = table->ranks[rank].waited + tg_usage_of(table, rank, TG_REPEATED_WAIT).exposed;
        latest = waited < least ? rank : latest;
        least = TG_MIN(least, waited);
        all += waited;
        count++;
    }
    double length = (double)TG_MAX(table->length, 1),
           share = TG_MIN((double)all / TG_MAX(count, 1) / length, 1);
    if (share - verdict->gain_of_all < parameters->notable)
        return NULL;
    return tg_format(
        "ranks wait in NCCL's kernels for %.0f%% of the time, and rank %d least, for %.0f%%; what that "
        "costs depends on their other GPU work, so record with the source cuda",
        100 * share, latest, 100 * TG_MIN((double)least / length, 1));
}

/* If the waiting that passes for jitter is nearly all for one rank, this calls it unexplained, and returns an
 * allocated warning. The replay then gains nothing from that rank, because the other hosts wait for their
 * GPUs in some way that looks like work. */
static char *disown_one_sided_jitter(struct tg_verdict *verdict, const struct tg_activity_table *table,
                                     const struct tg_parameters *parameters)
{
    int64_t all = 0;
    int latest = 0;
    for (int rank = 0; rank < table->trace->world_size; rank++) {
        all += table->ranks[rank].caused;
        latest = table->ranks[rank].caused > table->ranks[latest].caused ? rank : latest;
    }
    const struct tg_rank_totals *totals = &table->ranks[latest];
    double share = verdict->waiting[TG_IN_JITTER];
    if (verdict->findings.count > 0 || totals->device == TG_NONE || share < parameters->notable ||
        (double)(all - totals->caused) >= parameters->notable * (double)all)
        return NULL;
    verdict->waiting[TG_FOR_NO_KNOWN_REASON] += share;
    verdict->waiting[TG_IN_JITTER] = 0;
    size_t kept = 0;
    for (size_t i = 0; i < verdict->bottlenecks.count; i++)
        if (verdict->bottlenecks.items[i].kind != TG_JITTER_BOUND)
            verdict->bottlenecks.items[kept++] = verdict->bottlenecks.items[i];
    verdict->bottlenecks.count = kept;
    return tg_format(
        "GPUs wait for rank %d for %.0f%% of the time, but their hosts seem busy meanwhile; if those "
        "really wait, in a way that is not recorded, that rank is a straggler",
        latest, 100 * share);
}

static bool is_in_a_finding(const struct tg_verdict *verdict, int rank)
{
    for (size_t i = 0; i < verdict->findings.count; i++)
        if (tg_has_rank(&verdict->findings.items[i].ranks, rank))
            return true;
    return false;
}

/* Returns an allocated warning if a rank dropped a real share of its events, or else NULL. Such a rank may
 * have lost its waits, which then look like work, so `misleads` is set if a finding names it. */
static char *describe_drops(const struct tg_verdict *verdict, const struct tg_activity_table *table,
                            const struct tg_selection *selection, const struct tg_parameters *parameters,
                            bool *misleads)
{
    const struct tg_trace *trace = table->trace;
    int64_t *dropped = tg_allocate((size_t)trace->world_size, sizeof *dropped), all = 0;
    for (const struct tg_drop_note *drop = trace->drops; drop < trace->drops + trace->drop_count; drop++)
        if (drop->rank >= 0 && drop->rank < trace->world_size && table->ranks[drop->rank].is_selected &&
            !(table->sums && strcmp(drop->reason, TG_WINDOW_LEFT_THE_RING) == 0) &&
            (!selection->windows || drop->window == TG_NONE ||
             tg_list_contains(selection->windows, drop->window)))
            dropped[drop->rank] += drop->count;
    /* Drops are counted over the whole run, so the selected summaries' operations are scaled up to that. */
    double times_selected = fmax((double)(trace->end - trace->origin) / (double)TG_MAX(table->length, 1), 1);
    bool matters = false;
    for (int rank = 0; rank < trace->world_size; rank++) {
        double kept = table->sums ? (double)table->sums->operations[rank] * times_selected : 0;
        for (size_t i = 0; dropped[rank] > 0 && !table->sums && i < trace->ranks[rank].batch_count; i++)
            kept += (double)trace->ranks[rank].batches[i].count[TG_EVENTS];
        all += dropped[rank];
        if ((double)dropped[rank] > parameters->minor_gain * kept) {
            matters = true;
            *misleads |= is_in_a_finding(verdict, rank);
        }
    }
    free(dropped);
    return matters ? tg_format("%" PRId64
                               " events were dropped, so waits may be missing; 'tracegather info' says why%s",
                               all,
                               trace->imported
                                   ? ""
                                   : ", and a full spool needs a larger --spool-limit or shorter windows")
                   : NULL;
}

static bool lacks_communication(const struct tg_activity_table *table)
{
    return table->matched + table->unmatched == 0 && !table->end_is_matched;
}

/* Returns an allocated warning if ranks that start their tasks together may wait in ways that the graph
 * lacks, or else NULL. */
static char *describe_common_starts(const struct tg_activity_table *table)
{
    if (table->periods.controller.is_doubtful)
        return tg_format("the ranks end their ranges at different times and begin the next together, but so "
                         "regularly that a timer may pace them; if a controller waits for them, the last to "
                         "end may be a straggler; compare the ranks with 'tracegather summary'");
    if (table->inferred_barriers > 0 && lacks_communication(table))
        return tg_format("no collective or message was recorded, so a wait for one would look like work");
    return NULL;
}

static bool lacks_some_mpi_calls(const struct tg_trace *trace)
{
    return trace->imported && strstr(trace->header.settings, TG_LACKS_SOME_MPI_CALLS);
}

/* Returns the reason why the events allow no verdict, whatever was found; or NULL. */
static const char *what_events_lack(const struct tg_verdict *verdict, const struct tg_activity_table *table)
{
    if (lacks_communication(table) && !table->periods.controller.pauses)
        return "no collective or message was recorded";
    for (int rank = 0; !table->trace->imported && rank < table->trace->world_size; rank++)
        if (table->ranks[rank].has_locations && table->trace->ranks[rank].clock_error == TG_NONE)
            return "the ranks' clocks were never measured against each other; 'tracegather merge' may bound "
                   "them";
    if (lacks_some_mpi_calls(table->trace) && verdict->findings.count == 0 &&
        table->matched + table->unmatched < FEWEST_MATCHES)
        return "hardly any communication was recorded, and " UNRECORDED_MPI_CALLS;
    if ((table->matched + table->inferred_barriers == 0 || verdict->findings.count == 0) &&
        table->matched < table->unmatched)
        return lacks_peers(table) ? "most sends and receives do not name their peer, and their times do not "
                                    "tell it; " ADVICE_FOR_PEERS
                                  : "most collectives and messages lack their other side; record the same "
                                    "steps on the ranks that talk to each other";
    return NULL;
}

/* Returns the allocated reason why the trace allows no verdict, whatever was found; or NULL. */
static char *missing_prerequisite(const struct tg_verdict *verdict, const struct tg_activity_table *table,
                                  const struct tg_peers *peers, int selected,
                                  const struct tg_parameters *parameters)
{
    if (selected < 2)
        return tg_format("fewer than two ranks were recorded");
    if (table->sums)
        return tg_what_summaries_lack(verdict, table, peers, parameters);
    const char *lack = what_events_lack(verdict, table);
    return lack ? tg_format("%s", lack) : NULL;
}

void tg_decide_verdict_kind(struct tg_verdict *verdict, const struct tg_activity_table *table,
                            const struct tg_peers *peers, const struct tg_selection *selection,
                            const struct tg_parameters *parameters)
{
    int selected = 0;
    for (int rank = 0; rank < table->trace->world_size; rank++)
        selected += table->ranks[rank].is_selected ? 1 : 0;
    char *doubt = missing_prerequisite(verdict, table, peers, selected, parameters);
    bool lack = doubt != NULL, misleads = false;
    doubt = doubt ? doubt : describe_drops(verdict, table, selection, parameters, &misleads);
    doubt = doubt ? doubt : describe_whole_graphs(verdict, table, parameters, &misleads);
    char *idle = lack || misleads ? NULL : tg_describe_idle_stages(verdict, table);
    if (idle) {
        free(doubt);
        doubt = idle;
        misleads = true;
    }
    char *stuck = tg_describe_stuck_work(table, parameters);
    if (stuck) {
        free(doubt);
        doubt = stuck;
    }
    /* What was skipped may be the very thing that seems to be missing, so it is the first reason to give. */
    if (tg_trace_skipped(table->trace) > 0 && !misleads) {
        free(doubt);
        doubt = tg_format(TG_SKIPPED_MESSAGE, tg_trace_skipped(table->trace));
    }
    doubt = doubt ? doubt : describe_unseen_calls(table, parameters);
    doubt = doubt ? doubt : describe_unseen_gpus(verdict, table, parameters);
    doubt = doubt ? doubt : describe_blind_time(table, selected, parameters);
    doubt = doubt ? doubt : disown_one_sided_jitter(verdict, table, parameters);
    doubt = doubt ? doubt : describe_common_starts(table);
    doubt = doubt || !table->sums ? doubt : tg_what_summaries_hide(verdict, table, peers, parameters);
    if (doubt && (lack || misleads || verdict->findings.count == 0)) {
        verdict->kind = TG_VERDICT_UNKNOWN;
        verdict->reason = doubt;
        verdict->gain_of_all = 0;
        verdict->waiting[TG_FOR_NO_KNOWN_REASON] += verdict->waiting[TG_FOR_FINDINGS];
        verdict->waiting[TG_FOR_FINDINGS] = 0;
        tg_findings_clear(&verdict->findings);
        if (lack || misleads)
            tg_findings_clear(&verdict->minor);
        return;
    }
    verdict->caveat = !doubt && lacks_some_mpi_calls(table->trace) ? tg_format(UNRECORDED_MPI_CALLS) : doubt;
    if (verdict->findings.count > 0)
        verdict->kind = tg_is_straggler_scope(verdict->findings.items->scope) ? TG_VERDICT_STRAGGLER
                                                                              : TG_VERDICT_IMBALANCE;
}
