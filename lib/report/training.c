#include "report/training.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "report/phrases.h"

enum {
    MAX_NAME_WIDTH = 60,
    MAX_RANKS_PLACED = 4,
    MAX_DIMENSIONS = 8,
};

static const char *const parallelisms[] = {
    [TG_DATA_PARALLEL] = "data", [TG_TENSOR_PARALLEL] = "tensor", [TG_PIPELINE_PARALLEL] = "pipeline"};

static void write_coordinates(struct tg_json *json, const struct tg_coordinates *coordinates)
{
    tg_json_open(json, NULL, '{');
    tg_json_integer(json, "rank", coordinates->rank);
    for (int parallelism = 0; parallelism < TG_PARALLELISM_COUNT; parallelism++)
        tg_json_optional(json, parallelisms[parallelism], coordinates->along[parallelism]);
    tg_json_open(json, "mesh", '{');
    for (uint32_t i = 0; i < coordinates->places.count; i++)
        tg_json_integer(json, tg_names_get(&coordinates->dimensions, i), coordinates->places.items[i]);
    tg_json_close(json, '}');
    tg_json_close(json, '}');
}

void tg_write_training(struct tg_json *json, const struct tg_explanation *why)
{
    if (why->coordinates.count == 0) {
        tg_json_text_or_null(json, "coordinates", NULL);
    } else {
        tg_json_open(json, "coordinates", '[');
        for (size_t i = 0; i < why->coordinates.count; i++)
            write_coordinates(json, &why->coordinates.items[i]);
        tg_json_close(json, ']');
    }
    if (!tg_json_open_or_null(json, "tokens", why->tokens.module != NULL))
        return;
    tg_json_real(json, "own", round(why->tokens.own));
    tg_json_real(json, "peers", round(why->tokens.peers));
    tg_json_text(json, "module", why->tokens.module);
    tg_json_close(json, '}');
}

static void begin_sentence(FILE *out)
{
    if (ftell(out) > 0)
        fputc(' ', out);
}

void tg_say_tokens(FILE *out, const struct tg_finding *finding)
{
    const struct tg_token_counts *tokens = &finding->why.tokens;
    begin_sentence(out);
    if (finding->scope == TG_SCOPE_MOVING)
        fputs("Whichever rank was late", out);
    else if (finding->ranks.count > 1)
        fputs("These ranks", out);
    else
        fprintf(out, "Rank %d", finding->ranks.items[0]);
    fprintf(out, " simply had more tokens: %.0f a step in %s, against %.0f on the peers.", round(tokens->own),
            tg_shorten(tokens->module, MAX_NAME_WIDTH).text, round(tokens->peers));
}

static bool has_place(const struct tg_coordinates *coordinates, const char *dimension, int64_t place)
{
    for (uint32_t i = 0; i < coordinates->places.count; i++)
        if (strcmp(tg_names_get(&coordinates->dimensions, i), dimension) == 0)
            return coordinates->places.items[i] == place;
    return false;
}

/* Returns the allocated list of the coordinates that all these ranks share, which may be empty. */
static char *list_shared(const struct tg_coordinates *all, size_t count)
{
    struct tg_sentence sentence;
    FILE *out = tg_sentence_begin(&sentence);
    for (int parallelism = 0; parallelism < TG_PARALLELISM_COUNT; parallelism++) {
        bool is_shared = all->along[parallelism] != TG_NONE;
        for (size_t i = 1; i < count; i++)
            is_shared &= all[i].along[parallelism] == all->along[parallelism];
        if (is_shared)
            fprintf(out, "%s%s %" PRId64, ftell(out) > 0 ? ", " : "", parallelisms[parallelism],
                    all->along[parallelism]);
    }
    bool has_usual = ftell(out) > 0;
    size_t listed = 0;
    for (uint32_t dimension = 0; dimension < all->places.count && listed < MAX_DIMENSIONS; dimension++) {
        const char *name = tg_names_get(&all->dimensions, dimension);
        bool is_shared = true;
        for (size_t i = 1; i < count; i++)
            is_shared &= has_place(&all[i], name, all->places.items[dimension]);
        if (!is_shared)
            continue;
        const char *opening = has_usual ? " (" : "";
        fprintf(out, "%s%s=%" PRId64, listed++ > 0 ? ", " : opening, tg_shorten(name, MAX_NAME_WIDTH).text,
                all->places.items[dimension]);
    }
    if (has_usual && listed > 0)
        fputc(')', out);
    return tg_sentence_end(&sentence);
}

static void say_place(FILE *out, const struct tg_coordinates *all, size_t count)
{
    char *list = list_shared(all, count);
    if (*list) {
        begin_sentence(out);
        if (count == 1)
            fprintf(out, "In the device mesh, rank %d is at %s.", all->rank, list);
        else
            fprintf(out, "In the device mesh, all %zu ranks are at %s.", count, list);
    }
    free(list);
}

/* Of many ranks, only what they have in common says anything. */
void tg_say_coordinates(FILE *out, const struct tg_finding *finding)
{
    const struct tg_coordinates *all = finding->why.coordinates.items;
    size_t count = finding->why.coordinates.count;
    if (count > MAX_RANKS_PLACED || (count > 0 && !tg_is_straggler_scope(finding->scope))) {
        say_place(out, all, count);
        return;
    }
    for (size_t i = 0; i < count; i++)
        say_place(out, &all[i], 1);
}
