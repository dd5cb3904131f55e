#include "report/surroundings.h"

#include <math.h>
#include <string.h>

#include "report/phrases.h"

enum {
    MAX_NAMED = 2, /* neighbours in a clause */
};

/* Formats a count with commas between its thousands, whatever the locale. */
static struct tg_phrase grouped(int64_t count)
{
    char digits[24];
    int length = snprintf(digits, sizeof digits, "%" PRId64, count);
    struct tg_phrase phrase = {0};
    for (int i = 0, used = 0; i < length; i++) {
        if (i > 0 && (length - i) % 3 == 0)
            phrase.text[used++] = ',';
        phrase.text[used++] = digits[i];
    }
    return phrase;
}

static const char *plural(int64_t count)
{
    return count == 1 ? "" : "s";
}

static FILE *next_clause(struct tg_sentence *sentence)
{
    if (ftell(sentence->out) > 0)
        fputs(", and ", sentence->out);
    return sentence->out;
}

static char *end_clauses(struct tg_sentence *sentence)
{
    char *text = tg_sentence_end(sentence);
    if (*text)
        return text;
    free(text);
    return NULL;
}

static struct tg_phrase share_of_time(const struct tg_surroundings *surroundings, int64_t time)
{
    return tg_percent(fmin((double)time / (double)surroundings->covered, 1));
}

static bool is_named_before(const struct tg_neighbour *neighbours, size_t index)
{
    for (size_t i = 0; i < index; i++)
        if (neighbours[index].rank != TG_NONE && neighbours[i].rank == neighbours[index].rank)
            return true;
    return false;
}

/* Those that took far less than the largest are left out. */
static void say_neighbours(FILE *out, const struct tg_surroundings *surroundings)
{
    const struct tg_neighbour *neighbours = surroundings->neighbours.items, *named[MAX_NAMED];
    size_t count = 0;
    int core = neighbours->core;
    for (size_t i = 0; i < surroundings->neighbours.count && neighbours[i].time >= neighbours->time / 3;
         i++) {
        if (neighbours[i].core != core)
            core = TG_NONE;
        if (is_named_before(neighbours, i))
            continue;
        if (count < MAX_NAMED)
            named[count] = &neighbours[i];
        count++;
    }
    if (core == TG_NONE)
        fputs("it shares its cores with ", out);
    else
        fprintf(out, "it shares core %d with ", core);
    for (size_t i = 0; i < TG_MIN(count, MAX_NAMED); i++) {
        if (i > 0)
            fputs(count > MAX_NAMED ? ", " : " and ", out);
        if (named[i]->rank == TG_NONE)
            fprintf(out, "process %" PRId64 " (%s)", named[i]->process, named[i]->name);
        else
            fprintf(out, "rank %d", named[i]->rank);
    }
    if (count > MAX_NAMED)
        fprintf(out, " and %zu more", count - MAX_NAMED);
}

char *tg_say_contention(const struct tg_surroundings *surroundings)
{
    if (surroundings->covered == 0)
        return NULL;
    struct tg_sentence sentence;
    tg_sentence_begin(&sentence);
    if (tg_is_throttled(surroundings))
        fprintf(next_clause(&sentence), "its cgroup's CPU limit held it back %s of the time",
                share_of_time(surroundings, surroundings->throttled).text);
    if (tg_has_too_many_threads(surroundings))
        fprintf(next_clause(&sentence), "it runs %d busy threads on %d core%s", surroundings->busy_threads,
                surroundings->cores, plural(surroundings->cores));
    if (tg_is_crowded(surroundings))
        say_neighbours(next_clause(&sentence), surroundings);
    if (surroundings->steal > surroundings->covered / 10)
        fprintf(next_clause(&sentence), "the hypervisor took its core%s away %s of the time",
                plural(surroundings->cores), share_of_time(surroundings, surroundings->steal).text);
    return end_clauses(&sentence);
}

static int64_t each_second(const struct tg_surroundings *surroundings, int64_t count)
{
    return llround(fmin((double)count * 1e9 / (double)surroundings->covered, 1e18));
}

char *tg_say_io(const struct tg_surroundings *surroundings)
{
    if (surroundings->covered == 0)
        return NULL;
    /* A mapped file moves bytes that nobody has asked for. */
    int64_t bytes = each_second(surroundings, TG_MAX(surroundings->io_bytes, surroundings->disk_bytes));
    int64_t faults = each_second(surroundings, surroundings->major_faults);
    struct tg_sentence sentence;
    tg_sentence_begin(&sentence);
    if (bytes >= 1024)
        fprintf(next_clause(&sentence), "it reads or writes %s a second", tg_size(bytes).text);
    if (faults >= 10)
        fprintf(next_clause(&sentence), "it has %s major page faults a second", grouped(faults).text);
    return end_clauses(&sentence);
}

char *tg_say_gpu_throttling(const struct tg_surroundings *surroundings)
{
    static const char *const reasons[] = {
        [TG_POWER_CAP] = "its power cap",
        [TG_TEMPERATURE] = "its temperature",
        [TG_POWER_BRAKE] = "the power supply's brake",
        [TG_HARDWARE_SLOWDOWN] = "a hardware slowdown",
        [TG_CLOCK_SETTING] = "its clock setting",
    };
    if (surroundings->gpu_covered == 0)
        return NULL;
    struct tg_sentence sentence;
    FILE *out = tg_sentence_begin(&sentence);
    fprintf(out, "GPU %d runs at %s", surroundings->gpu, grouped(surroundings->gpu_clock).text);
    if (surroundings->gpu_max_clock > 0)
        fprintf(out, " of %s", grouped(surroundings->gpu_max_clock).text);
    fputs(" MHz", out);
    const char *before = ", held back by ";
    for (int reason = 0; reason < TG_THROTTLE_REASON_COUNT; reason++)
        if (surroundings->gpu_reasons >> reason & 1) {
            fprintf(out, "%s%s", before, reasons[reason]);
            before = " and ";
        }
    return tg_sentence_end(&sentence);
}

char *tg_say_infiniband(const struct tg_surroundings *surroundings)
{
    int64_t errors = surroundings->infiniband_errors, waits = surroundings->infiniband_waits;
    if (errors == 0 && waits == 0)
        return NULL;
    struct tg_sentence sentence;
    FILE *out = tg_sentence_begin(&sentence);
    fputs("its node's InfiniBand ports counted ", out);
    if (errors > 0)
        fprintf(out, "%s error%s (%s%s)%s", grouped(errors).text, plural(errors),
                errors > 1 ? "most in " : "", surroundings->infiniband_error, waits > 0 ? " and " : "");
    if (waits > 0)
        fprintf(out, "%s tick%s of waiting to send", grouped(waits).text, plural(waits));
    return tg_sentence_end(&sentence);
}

static void write_neighbours(struct tg_json *json, const struct tg_surroundings *surroundings)
{
    tg_json_integer(json, "scanned_ns", surroundings->scanned);
    tg_json_open(json, "neighbours", '[');
    for (size_t i = 0; i < surroundings->neighbours.count; i++) {
        const struct tg_neighbour *neighbour = &surroundings->neighbours.items[i];
        tg_json_open(json, NULL, '{');
        tg_json_integer(json, "process", neighbour->process);
        tg_json_text(json, "name", neighbour->name);
        tg_json_optional(json, "rank", neighbour->rank);
        tg_json_optional(json, "core", neighbour->core);
        tg_json_integer(json, "cpu_ns", neighbour->time);
        tg_json_close(json, '}');
    }
    tg_json_close(json, ']');
}

static void write_gpu(struct tg_json *json, const struct tg_surroundings *surroundings)
{
    if (!tg_json_open_or_null(json, "gpu", surroundings->gpu_covered != 0))
        return;
    tg_json_integer(json, "device", surroundings->gpu);
    tg_json_integer(json, "covered_ns", surroundings->gpu_covered);
    tg_json_integer(json, "throttled_ns", surroundings->gpu_throttled);
    tg_json_open(json, "reasons", '[');
    for (int reason = 0; reason < TG_THROTTLE_REASON_COUNT; reason++)
        if (surroundings->gpu_reasons >> reason & 1)
            tg_json_text(json, NULL, tg_throttle_reason_name(reason));
    tg_json_close(json, ']');
    tg_json_integer(json, "clock_mhz", surroundings->gpu_clock);
    tg_json_integer(json, "max_clock_mhz", surroundings->gpu_max_clock);
    tg_json_close(json, '}');
}

void tg_write_surroundings(struct tg_json *json, const char *key, const struct tg_surroundings *surroundings)
{
    if (!tg_json_open_or_null(json, key, surroundings->covered != 0))
        return;
    tg_json_integer(json, "covered_ns", surroundings->covered);
    tg_json_integer(json, "runnable_ns", surroundings->runnable);
    tg_json_integer(json, "system_ns", surroundings->system_time);
    tg_json_integer(json, "throttled_ns", surroundings->throttled);
    tg_json_integer(json, "steal_ns", surroundings->steal);
    tg_json_integer(json, "io_bytes", surroundings->io_bytes);
    tg_json_integer(json, "disk_bytes", surroundings->disk_bytes);
    tg_json_integer(json, "major_faults", surroundings->major_faults);
    tg_json_integer(json, "minor_faults", surroundings->minor_faults);
    tg_json_integer(json, "cores", surroundings->cores);
    tg_json_text(json, "core_list", surroundings->core_list ? surroundings->core_list : "");
    tg_json_integer(json, "threads", surroundings->threads);
    tg_json_integer(json, "busy_threads", surroundings->busy_threads);
    write_neighbours(json, surroundings);
    write_gpu(json, surroundings);
    tg_json_integer(json, "infiniband_waits", surroundings->infiniband_waits);
    tg_json_integer(json, "infiniband_errors", surroundings->infiniband_errors);
    tg_json_close(json, '}');
}
