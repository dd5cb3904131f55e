#include "report/folding_note.h"
#include "report/summary/mpi_output.h"
#include "report/summary/output.h"

#define FIGURE_KEY(enumerator, key) key,
#define LIST_KEY(enumerator, key, heading) key,

static void begin_line(struct tg_json *json, const char *key, char bracket)
{
    tg_json_new_line(json);
    tg_json_open(json, key, bracket);
}

static void write_durations(struct tg_json *json, const struct tg_durations *durations)
{
    tg_json_integer(json, "count", durations->count);
    tg_json_integer(json, "total_ns", durations->total);
    tg_json_integer(json, "mean_ns", tg_durations_mean(durations));
    tg_json_integer(json, "min_ns", durations->min);
    tg_json_integer(json, "max_ns", durations->max);
}

static void write_durations_or_null(struct tg_json *json, const char *key,
                                    const struct tg_durations *durations)
{
    if (durations->count == 0) {
        tg_json_optional(json, key, TG_NONE);
        return;
    }
    begin_line(json, key, '{');
    write_durations(json, durations);
    tg_json_close(json, '}');
}

static void write_figures(struct tg_json *json, const int64_t *figures)
{
    static const char *const keys[] = {TG_GPU_FIGURES(FIGURE_KEY)};
    for (int figure = 0; figure < TG_GPU_FIGURE_COUNT; figure++)
        tg_json_integer(json, keys[figure], figures[figure]);
}

static void write_gpu(struct tg_json *json, const int64_t *figures)
{
    if (!figures) {
        tg_json_optional(json, "gpu", TG_NONE);
        return;
    }
    tg_json_open(json, "gpu", '{');
    write_figures(json, figures);
    tg_json_close(json, '}');
}

static void write_scopes(struct tg_json *json, const struct tg_gpu_time *gpu, bool streams)
{
    begin_line(json, streams ? "streams" : "devices", '[');
    for (size_t i = 1; i < gpu->scopes.count; i++) {
        const struct tg_gpu_scope *scope = &gpu->scopes.items[i];
        if (scope->is_stream != streams)
            continue;
        begin_line(json, NULL, '{');
        tg_json_integer(json, "device", scope->device);
        if (streams)
            tg_json_integer(json, "stream", scope->stream);
        write_figures(json, scope->figures);
        tg_json_close(json, '}');
    }
    tg_json_close(json, ']');
}

static void write_collectives(struct tg_json *json, const struct tg_collective_rows *rows)
{
    begin_line(json, "collectives", '[');
    for (size_t i = 0; i < rows->count; i++) {
        const struct tg_collective_row *row = &rows->items[i];
        begin_line(json, NULL, '{');
        tg_json_text(json, "operation", tg_operation_name(row->kind));
        tg_json_integer(json, "bytes", row->bytes);
        tg_json_optional(json, "members", row->members ? row->members : TG_NONE);
        write_durations(json, &row->durations);
        tg_json_integer(json, "matched", row->matched);
        tg_json_integer(json, "transfer_ns", row->transfer);
        tg_json_optional(json, "bus_bytes_per_s", tg_bus_bandwidth(row));
        tg_json_close(json, '}');
    }
    tg_json_close(json, ']');
}

static void write_totals(struct tg_json *json, const struct tg_totals *totals, bool of_job)
{
    static const char *const keys[] = {TG_TOP_LISTS(LIST_KEY)};
    write_durations_or_null(json, "step_time", &totals->step_times);
    for (int list = 0; list < TG_TOP_LIST_COUNT; list++) {
        begin_line(json, keys[list], '[');
        for (size_t i = 0; i < totals->top[list].count; i++) {
            const struct tg_tally_row *row = &totals->top[list].items[i];
            begin_line(json, NULL, '{');
            tg_json_text(json, "name", row->name);
            write_durations(json, &row->durations);
            if (of_job) {
                tg_json_integer(json, "busiest_rank", row->busiest_rank);
                tg_json_integer(json, "busiest_total_ns", row->busiest_total);
            }
            tg_json_close(json, '}');
        }
        tg_json_close(json, ']');
    }
    write_collectives(json, &totals->collectives);
}

static void write_functions(struct tg_json *json, const struct tg_function_tally *tally,
                            const struct tg_top_functions *top, bool of_job)
{
    if (tally->sampled_ranks == 0)
        return;
    begin_line(json, "functions", '[');
    for (size_t i = 0; i < top->rows.count; i++) {
        const struct tg_function_row *row = &top->rows.items[i];
        const struct tg_function_time *time = &row->function.time;
        begin_line(json, NULL, '{');
        tg_json_text(json, "name", tg_names_get(&tally->names, row->function.name));
        tg_json_text(json, "file", tg_names_get(&tally->names, row->function.file));
        tg_json_integer(json, "total_ns", tg_outside_mpi(time));
        tg_json_integer(json, "running_ns", time->running);
        tg_json_integer(json, "blocked_ns", time->blocked);
        tg_json_integer(json, "mpi_ns", time->mpi);
        if (of_job) {
            tg_json_integer(json, "rank_mean_ns", tg_outside_mpi(time) / tally->sampled_ranks);
            tg_json_integer(json, "busiest_rank", row->busiest_rank);
            tg_json_integer(json, "busiest_total_ns", row->busiest_total);
        }
        tg_json_close(json, '}');
    }
    tg_json_close(json, ']');
    tg_json_integer(json, "libraries_only_ns", top->in_libraries);
    tg_json_integer(json, "no_stack_ns", top->unknown);
    if (of_job)
        tg_json_integer(json, "sampled_ranks", tally->sampled_ranks);
}

static void write_rank(struct tg_json *json, const struct tg_summary *summary,
                       const struct tg_rank_summary *rank)
{
    begin_line(json, NULL, '{');
    tg_json_integer(json, "rank", rank->rank);
    write_gpu(json, rank->gpu.scopes.count > 0 ? rank->gpu.scopes.items->figures : NULL);
    write_scopes(json, &rank->gpu, false);
    write_scopes(json, &rank->gpu, true);
    write_durations_or_null(json, "launch_delay", &rank->gpu.launch_delays);
    begin_line(json, "peak_memory", '[');
    for (size_t i = 0; i < rank->memory.count; i++) {
        tg_json_open(json, NULL, '{');
        tg_json_optional(json, "device", rank->memory.items[i].device);
        tg_json_integer(json, "allocated_bytes", rank->memory.items[i].allocated);
        tg_json_optional(json, "reserved_bytes", rank->memory.items[i].reserved);
        tg_json_close(json, '}');
    }
    tg_json_close(json, ']');
    begin_line(json, "steps", '[');
    for (size_t i = rank->first_step; i < rank->first_step + rank->step_count; i++) {
        tg_json_open(json, NULL, '{');
        tg_json_integer(json, "step", summary->step_times.items[i].step);
        tg_json_integer(json, "duration_ns", summary->step_times.items[i].duration);
        tg_json_close(json, '}');
    }
    tg_json_close(json, ']');
    tg_write_mpi_of_rank(json, rank);
    write_totals(json, &rank->totals, false);
    write_functions(json, &summary->functions, &rank->totals.functions, false);
    tg_json_close(json, '}');
}

static void write_job(struct tg_json *json, const struct tg_summary *summary)
{
    begin_line(json, "job", '{');
    tg_json_integer(json, "gpu_ranks", summary->gpu_ranks);
    write_gpu(json, summary->gpu_ranks > 0 ? summary->gpu : NULL);
    write_durations_or_null(json, "launch_delay", &summary->launch_delays);
    begin_line(json, "steps", '[');
    for (size_t i = 0; i < summary->steps.count; i++) {
        begin_line(json, NULL, '{');
        tg_json_integer(json, "step", summary->steps.items[i].step);
        write_durations(json, &summary->steps.items[i].durations);
        tg_json_integer(json, "slowest_rank", summary->steps.items[i].slowest_rank);
        tg_json_close(json, '}');
    }
    tg_json_close(json, ']');
    tg_write_mpi_of_job(json, summary);
    write_totals(json, &summary->totals, true);
    write_functions(json, &summary->functions, &summary->totals.functions, true);
    tg_json_close(json, '}');
}

void tg_write_summary(struct tg_json *json, const struct tg_summary *summary)
{
    tg_json_open(json, NULL, '{');
    tg_json_open(json, "ranks", '[');
    for (size_t i = 0; i < summary->ranks.count; i++)
        write_rank(json, summary, &summary->ranks.items[i]);
    tg_json_close(json, ']');
    write_job(json, summary);
    tg_write_folding(json, &summary->folding);
    tg_json_close(json, '}');
}
