#include "report/notices.h"

#include <math.h>

#include "report/phrases.h"

static const char *host_of(const struct tg_trace *trace, const struct tg_notice *notice)
{
    return trace->ranks[notice->worst.items[0]].note->host;
}

static void say_sharing(FILE *out, const struct tg_trace *trace, const struct tg_notice *notice)
{
    char ranks[48];
    size_t more = notice->ranks.count - notice->worst.count;
    fprintf(out, "Ranks %s on %s share ",
            tg_list_format(ranks, sizeof ranks, notice->worst.items, notice->worst.count),
            host_of(trace, notice));
    if (notice->cores == 1)
        fprintf(out, "core %s", notice->core_list);
    else
        fprintf(out, "%d cores (%s)", notice->cores, notice->core_list);
    if ((size_t)notice->busy_threads > notice->worst.count)
        fprintf(out, " among %d busy threads", notice->busy_threads);
    if (notice->waiting >= 0.05)
        fprintf(out, ", and wait for a core %s of the time", tg_percent(notice->waiting).text);
    if (more > 0)
        fprintf(out, "; %zu more ranks share cores too", more);
    fputs(notice->worst.count > (size_t)notice->cores
              ? ". Give each rank a core of its own."
              : ". Give each rank cores of its own, and no more threads than those.",
          out);
}

static void say_threads(FILE *out, const struct tg_notice *notice)
{
    size_t more = notice->ranks.count - 1;
    fprintf(out, "Rank %d runs %d busy threads on %d core%s, and they wait for a core %s of the time",
            notice->worst.items[0], notice->busy_threads, notice->cores, notice->cores == 1 ? "" : "s",
            tg_percent(notice->waiting).text);
    if (more > 0)
        fprintf(out, "; %zu more %s too many threads", more, more == 1 ? "rank has" : "ranks have");
    fputs(". Bind it to more cores, or start fewer threads (OMP_NUM_THREADS).", out);
}

char *tg_say_notice(const struct tg_trace *trace, const struct tg_notices *notices, enum tg_notice_kind kind)
{
    const struct tg_notice *notice = &notices->of[kind];
    struct tg_sentence sentence;
    FILE *out = tg_sentence_begin(&sentence);
    if (notice->ranks.count > 0) {
        fputs("Notice: ", out);
        if (kind == TG_SHARED_CORES)
            say_sharing(out, trace, notice);
        else
            say_threads(out, notice);
    }
    return tg_sentence_end(&sentence);
}

static void write_ranks(struct tg_json *json, const int *ranks, size_t count)
{
    tg_json_open(json, "ranks", '[');
    for (size_t i = 0; i < count; i++)
        tg_json_integer(json, NULL, ranks[i]);
    tg_json_close(json, ']');
}

void tg_write_notices(struct tg_json *json, const struct tg_trace *trace, const struct tg_notices *notices)
{
    static const char *const kinds[] = {
        [TG_SHARED_CORES] = "shared_cores", [TG_TOO_MANY_THREADS] = "too_many_threads"};
    tg_json_open(json, "notices", '[');
    for (int kind = 0; kind < TG_NOTICE_KIND_COUNT; kind++) {
        const struct tg_notice *notice = &notices->of[kind];
        if (notice->ranks.count == 0)
            continue;
        tg_json_open(json, NULL, '{');
        tg_json_text(json, "kind", kinds[kind]);
        write_ranks(json, notice->ranks.items, notice->ranks.count);
        tg_json_open(json, "worst", '{');
        write_ranks(json, notice->worst.items, notice->worst.count);
        tg_json_text(json, "host", host_of(trace, notice));
        tg_json_integer(json, "cores", notice->cores);
        tg_json_text(json, "core_list", notice->core_list);
        tg_json_integer(json, "busy_threads", notice->busy_threads);
        tg_json_share(json, "waiting", notice->waiting);
        tg_json_close(json, '}');
        tg_json_close(json, '}');
    }
    tg_json_close(json, ']');
}
