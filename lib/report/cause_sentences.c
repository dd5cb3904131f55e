#include "report/cause_sentences.h"

#include <string.h>

#include "report/phrases.h"
#include "report/surroundings.h"

enum {
    MAX_NAME_WIDTH = 120
};

/* A method keeps its class and loses its namespaces, unless template arguments make that hard to tell. */
static struct tg_phrase short_name(const char *name)
{
    const char *kept = name, *last = name;
    for (const char *next = name; (next = strstr(next, "::")) && next < name + strcspn(name, "<(");
         next += 2) {
        kept = last;
        last = next + 2;
    }
    return tg_shorten(kept, MAX_NAME_WIDTH);
}

/* Returns the nearest caller that is another function of the program's own, or 0. */
static uint32_t caller_of(const struct tg_explanation *why)
{
    const struct tg_call_node *nodes = why->tree.nodes.items;
    uint32_t node = why->function;
    while (node != 0 &&
           (nodes[node].function == nodes[why->function].function || nodes[node].owner != TG_OWN_CODE ||
            !nodes[node].has_a_symbol || tg_function_at(why, node)[0] == '<'))
        node = nodes[node].caller;
    return node;
}

static void say_function(FILE *out, const struct tg_explanation *why)
{
    uint32_t caller = caller_of(why);
    fprintf(out, " in %s", short_name(tg_function_at(why, why->function)).text);
    if (why->location)
        fprintf(out, " (%s)", tg_shorten(why->location, MAX_NAME_WIDTH).text);
    if (caller)
        fprintf(out, why->location ? ", from %s" : " (from %s)",
                short_name(tg_function_at(why, caller)).text);
}

static void say_site(FILE *out, const char *lead, const struct tg_call_site *site)
{
    fprintf(out, " %s %s", lead, site->call);
    if (site->function)
        fprintf(out, " in %s", short_name(site->function).text);
    if (site->location)
        fprintf(out, " (%s)", tg_shorten(site->location, MAX_NAME_WIDTH).text);
}

bool tg_knows_code(const struct tg_explanation *why)
{
    return why->function || why->after.call || why->before.call;
}

void tg_say_code(FILE *out, const char *lead, const struct tg_explanation *why)
{
    fputs(tg_knows_code(why) ? lead : "", out);
    if (why->function)
        say_function(out, why);
    if (why->after.call)
        say_site(out, why->before.call ? "between" : "after", &why->after);
    if (why->before.call)
        say_site(out, why->after.call ? "and" : "before", &why->before);
}

/* Writes and frees a clause, which may be NULL. */
static void say_clause(FILE *out, const char *format, char *clause)
{
    if (clause)
        fprintf(out, format, clause);
    free(clause);
}

void tg_say_crowding(FILE *out, const struct tg_finding *finding)
{
    char *clause = tg_say_contention(&finding->why.surroundings);
    if (clause && finding->ranks.count > 1)
        fprintf(out, " (as for rank %d, %s)", finding->why.rank, clause);
    else if (clause)
        fprintf(out, ": %s", clause);
    free(clause);
}

static void begin_sentence(FILE *out, const char *words)
{
    fprintf(out, "%s%s", ftell(out) > 0 ? " " : "", words);
}

static const char *const activities[] = {
    [TG_COMPUTING] = "computing",
    [TG_CPU_CONTENTION] = "waiting for a core",
    [TG_BLOCKING_CALL] = "spent blocked",
    [TG_FILE_IO] = "file I/O",
    [TG_COLLECTING_GARBAGE] = "Python's garbage collection",
    [TG_GPU_THROTTLED] = "lost to throttling",
};

static void say_details(FILE *out, const struct tg_finding *finding)
{
    const struct tg_explanation *why = &finding->why;
    tg_say_code(out, why->mechanism == TG_NO_MECHANISM ? "" : ",", why);
    if (why->mechanism == TG_CPU_CONTENTION)
        tg_say_crowding(out, finding);
    if (why->mechanism == TG_GPU_THROTTLED)
        say_clause(out, ": %s", tg_say_gpu_throttling(&why->surroundings));
    fputc('.', out);
}

static void say_mechanism(FILE *out, const struct tg_finding *finding)
{
    const struct tg_explanation *why = &finding->why;
    if (why->mechanism == TG_NO_MECHANISM && !tg_knows_code(why))
        return;
    begin_sentence(out, "That time is");
    if (why->mechanism != TG_NO_MECHANISM)
        fprintf(out, " %s", activities[why->mechanism]);
    say_details(out, finding);
}

static void say_mixture(FILE *out, const struct tg_finding *finding)
{
    const struct tg_explanation *why = &finding->why;
    begin_sentence(out, "It has several causes, and the gain is for all of them.");
    if (why->mechanism != TG_NO_MECHANISM) {
        fprintf(out, " %s of it is %s", tg_percent(why->shares[why->mechanism]).text,
                activities[why->mechanism]);
        say_details(out, finding);
    }
    for (size_t i = 0; i < why->others.count; i++) {
        const struct tg_other_cause *other = &why->others.items[i];
        fprintf(out, " %s of it is %s", tg_percent(why->shares[other->mechanism]).text,
                activities[other->mechanism]);
        tg_say_code(out, ",",
                    &(struct tg_explanation){
                        .tree = why->tree, .function = other->function, .location = other->location});
        fputc('.', out);
    }
}

void tg_say_why(FILE *out, const struct tg_finding *finding, bool has_told)
{
    const struct tg_explanation *why = &finding->why;
    if (why->others.count > 0)
        say_mixture(out, finding);
    else if (!has_told)
        say_mechanism(out, finding);
    if (why->is_in_openmp && why->mechanism != TG_NO_MECHANISM && why->mechanism != TG_CPU_CONTENTION)
        begin_sentence(out, why->team_is_autograds
                                ? "It is on autograd's thread, for which the main thread waits."
                                : "It is on one of OpenMP's threads, for which the main thread waits.");
    if (why->is_in_loader_workers)
        begin_sentence(out, "That function runs in the data loader's workers, for which the rank waits.");
    if (why->holds_gil)
        begin_sentence(out, "That function runs on another thread and holds Python's GIL, for which the rank "
                            "waits. It may slow the rest of the step too, so the gain may be larger.");
    if (why->mechanism != TG_CPU_CONTENTION && why->runnable >= tg_default_parameters.comparable) {
        begin_sentence(out, "It also waits for a core");
        fprintf(out, " %s of the time", tg_percent(why->runnable).text);
        tg_say_crowding(out, finding);
        fputc('.', out);
    }
    char *clause = why->mechanism == TG_FILE_IO             ? tg_say_io(&why->surroundings)
                   : finding->kind == TG_KIND_SLOW_TRANSFER ? tg_say_infiniband(&why->surroundings)
                                                            : NULL;
    if (clause)
        begin_sentence(out, "Meanwhile");
    say_clause(out, " %s.", clause);
    if (why->why_no_function) {
        begin_sentence(out, "No function is named, because");
        fprintf(out, " %s.", why->why_no_function);
    }
}
