#include "agent/monitor/metrics.h"

#include <errno.h>
#include <unistd.h>

#include "core/clock.h"

/* A larger job has a series only for each rank that is slow, since Prometheus pays for every series. */
enum {
    MAX_LISTED_RANKS = 256
};

struct page {
    FILE *out;
    const char *trace, *name;
};

static void begin_metric(struct page *page, const char *name, const char *type, const char *help)
{
    page->name = name;
    fprintf(page->out, "# HELP tracegather_%s %s\n# TYPE tracegather_%s %s\n", name, help, name, type);
}

static void put_label(FILE *out, const char *lead, const char *text)
{
    struct tg_bytes storage = {0};
    fprintf(out, "%s=\"", lead);
    for (const char *next = tg_utf8_repair(text, &storage); *next; next++)
        fprintf(out, "%s%c", *next == '\\' || *next == '"' || *next == '\n' ? "\\" : "",
                *next == '\n' ? 'n' : *next);
    fputc('"', out);
    free(storage.items);
}

/* Several jobs may share a collector, so every series names its trace. */
static void begin_series(const struct page *page)
{
    fprintf(page->out, "tracegather_%s", page->name);
    put_label(page->out, "{trace", page->trace);
}

static void end_series(const struct page *page, double value)
{
    fprintf(page->out, "} %.13g\n", value);
}

static void put_metric(struct page *page, const char *name, const char *type, const char *help, double value)
{
    begin_metric(page, name, type, help);
    begin_series(page);
    end_series(page, value);
}

static void put_of_rank(const struct page *page, const struct tg_rank_note *notes, int rank, double value)
{
    begin_series(page);
    fprintf(page->out, ",rank=\"%d\"", rank);
    put_label(page->out, ",host", notes[rank].host);
    end_series(page, value);
}

static void put_pace(struct page *page, const struct tg_watch *watch)
{
    double present = tg_present_pace(watch), usual = tg_usual_pace(watch);
    if (watch->course.has_steps && watch->course.next > watch->course.first)
        put_metric(page, "step", "gauge", "The last step that all ranks have summarised.",
                   (double)watch->course.next - 1);
    if (watch->course.has_steps && present > 0)
        put_metric(page, "step_seconds", "gauge", "The length of the latest steps.", present / TG_SECOND);
    if (present > 0 && usual > 0)
        put_metric(page, "slowdown_ratio", "gauge", "By what share the job takes longer than usual.",
                   present / usual - 1);
}

static void put_ranks(struct page *page, struct tg_metrics_facts facts)
{
    const struct tg_watch *watch = facts.watch;
    bool lists_all = watch->course.world_size <= MAX_LISTED_RANKS;
    bool *is_blamed = tg_allocate((size_t)watch->course.world_size, sizeof *is_blamed);
    for (size_t i = 0; facts.is_running && i < watch->incidents.count; i++)
        for (size_t k = 0; k < watch->incidents.items[i].ranks.count; k++)
            is_blamed[watch->incidents.items[i].ranks.items[k]] = true;
    begin_metric(page, "straggler", "gauge", "1 from an alert that names the rank until its recovery.");
    for (int rank = 0; rank < watch->course.world_size; rank++)
        if (is_blamed[rank] || (lists_all && facts.notes[rank].recorded))
            put_of_rank(page, facts.notes, rank, is_blamed[rank]);
    begin_metric(page, "rank_excess_ratio", "gauge",
                 "The share of the time by which the rank works longer than its peers.");
    for (int rank = 0; rank < watch->course.world_size; rank++)
        if (is_blamed[rank] || (lists_all && facts.notes[rank].recorded))
            put_of_rank(page, facts.notes, rank, watch->levels[rank]);
    free(is_blamed);
}

static void put_all(struct page *page, struct tg_metrics_facts facts)
{
    put_metric(page, "running", "gauge", "1 until the job ends.", facts.is_running);
    put_metric(page, "updated_timestamp_seconds", "gauge", "When this file was written.",
               (double)(tg_now() + tg_clock_to_wall()) / TG_SECOND);
    put_pace(page, facts.watch);
    put_metric(page, "slow", "gauge", "1 from the alert of a slowdown until its recovery.",
               facts.is_running && facts.watch->incidents.count > 0);
    put_metric(page, "hung", "gauge", "1 from the alert of a hang until the job moves again.", facts.is_hung);
    begin_metric(page, "alerts_total", "counter", "The alerts so far.");
    for (int kind = 0; kind < TG_ALERT_KIND_COUNT; kind++) {
        begin_series(page);
        put_label(page->out, ",kind", tg_alert_kind_name(kind));
        end_series(page, facts.alerts->counts[kind]);
    }
    put_metric(page, "stalls_total", "counter", "The stalls so far, also those that raised no alert.",
               (double)facts.watch->stall_count);
    put_metric(page, "windows_total", "counter", "The windows that have been kept.", (double)facts.windows);
    put_ranks(page, facts);
}

/* A collector reads only names that end in .prom, so it never sees half of the file. */
bool tg_write_metrics(const char *path, struct tg_metrics_facts facts)
{
    struct tg_path unready = tg_path_format("%s.%d.tmp", path, getpid());
    struct page page = {fopen(unready.text, "wxe"), facts.alerts->control->settings.output};
    if (!page.out)
        return false;
    put_all(&page, facts);
    bool is_written = !ferror(page.out);
    is_written = fclose(page.out) == 0 && is_written && rename(unready.text, path) == 0;
    int cause = errno;
    if (!is_written)
        unlink(unready.text);
    errno = cause;
    return is_written;
}
