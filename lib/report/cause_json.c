#include "report/cause_json.h"

#include "analysis/known_names.h"
#include "report/surroundings.h"
#include "report/training.h"

#define NAME(enumerator, name) name,
static const char *const mechanisms[] = {TG_MECHANISMS(NAME)};

/* A cause that is a Python function of the program's own has its place from PyTorch's profiler. */
static void write_function(struct tg_json *json, const struct tg_stragglers *result,
                           const struct tg_finding *finding)
{
    const struct tg_explanation *why = &finding->why;
    const char *name = tg_name_of(result, finding->shares->activity);
    struct tg_python_frame frame = {0};
    if (finding->names_one_activity && tg_is_own_frame(name) && tg_parse_frame(name, &frame)) {
        char *location = tg_format("%.*s:%ld", frame.file_length, frame.file, frame.line);
        tg_json_text(json, "function", frame.function);
        tg_json_text(json, "location", location);
        free(location);
        return;
    }
    tg_json_text_or_null(json, "function", why->function ? tg_function_at(why, why->function) : NULL);
    tg_json_text_or_null(json, "location", why->location);
}

/* The path begins with the program's own code, and not with what starts a process or a thread. */
static void write_stack(struct tg_json *json, const struct tg_explanation *why)
{
    uint32_t path[TG_MAX_STACK_DEPTH];
    size_t depth = 0;
    for (uint32_t node = why->innermost; node != 0; node = why->tree.nodes.items[node].caller)
        path[depth++] = node;
    while (depth > 0 && why->tree.nodes.items[path[depth - 1]].owner != TG_OWN_CODE)
        depth--;
    tg_json_open(json, "stack", '[');
    while (depth > 0)
        tg_json_text(json, NULL, tg_function_at(why, path[--depth]));
    tg_json_close(json, ']');
}

static void write_site(struct tg_json *json, const char *key, const struct tg_call_site *site)
{
    if (!tg_json_open_or_null(json, key, site->call != NULL))
        return;
    tg_json_text(json, "call", site->call);
    tg_json_text_or_null(json, "function", site->function);
    tg_json_text_or_null(json, "location", site->location);
    tg_json_close(json, '}');
}

static void write_between(struct tg_json *json, const struct tg_explanation *why)
{
    if (!tg_json_open_or_null(json, "between", why->after.call || why->before.call))
        return;
    write_site(json, "after", &why->after);
    write_site(json, "before", &why->before);
    tg_json_close(json, '}');
}

/* A smaller share would be written as 0, and may be no more than an error of rounding. */
#define LEAST_SHARE 0.00005

static void write_mechanism(struct tg_json *json, const struct tg_explanation *why)
{
    tg_json_text_or_null(json, "mechanism", mechanisms[why->mechanism]);
    tg_json_open(json, "mechanism_shares", '{');
    for (int mechanism = TG_NO_MECHANISM + 1; mechanism < TG_MECHANISM_COUNT; mechanism++)
        if (why->shares[mechanism] >= LEAST_SHARE)
            tg_json_share(json, mechanisms[mechanism], why->shares[mechanism]);
    tg_json_close(json, '}');
}

static void write_other_causes(struct tg_json *json, const struct tg_explanation *why)
{
    tg_json_open(json, "other_causes", '[');
    for (size_t i = 0; i < why->others.count; i++) {
        const struct tg_other_cause *other = &why->others.items[i];
        tg_json_open(json, NULL, '{');
        tg_json_text(json, "mechanism", mechanisms[other->mechanism]);
        tg_json_text_or_null(json, "function", other->function ? tg_function_at(why, other->function) : NULL);
        tg_json_text_or_null(json, "location", other->location);
        tg_json_close(json, '}');
    }
    tg_json_close(json, ']');
}

void tg_write_cause(struct tg_json *json, const struct tg_stragglers *result,
                    const struct tg_finding *finding)
{
    static const char *const kinds[] = {
        [TG_KIND_UNKNOWN] = "unknown",
        [TG_KIND_SLOW_GPU] = "slow_gpu",
        [TG_KIND_MORE_WORK] = "more_work",
        [TG_KIND_HOST_STALL] = "host_stall",
        [TG_KIND_SLOW_TRANSFER] = "slow_transfer",
    };
    tg_json_text(json, "cause", finding->cause);
    tg_json_text_or_null(json, "launched_in", finding->why.range);
    tg_json_text(json, "kind", kinds[finding->kind]);
    tg_write_training(json, &finding->why);
    write_mechanism(json, &finding->why);
    write_function(json, result, finding);
    write_stack(json, &finding->why);
    tg_json_text_or_null(json, "why_no_function", finding->why.why_no_function);
    write_between(json, &finding->why);
    write_other_causes(json, &finding->why);
    tg_write_surroundings(json, "surroundings", &finding->why.surroundings);
}
