#include "analysis/verdict/why/mesh.h"

#include <ctype.h>
#include <string.h>

#include "analysis/verdict/why/phases.h"

struct rank_mesh {
    bool was_read;
    char *text;
};

static const struct {
    const char *name;
    enum tg_parallelism parallelism;
} usual_names[] = {
    {"dp", TG_DATA_PARALLEL},           {"data", TG_DATA_PARALLEL},      {"ddp", TG_DATA_PARALLEL},
    {"fsdp", TG_DATA_PARALLEL},         {"replicate", TG_DATA_PARALLEL}, {"shard", TG_DATA_PARALLEL},
    {"batch", TG_DATA_PARALLEL},        {"tp", TG_TENSOR_PARALLEL},      {"tensor", TG_TENSOR_PARALLEL},
    {"model", TG_TENSOR_PARALLEL},      {"mp", TG_TENSOR_PARALLEL},      {"pp", TG_PIPELINE_PARALLEL},
    {"pipeline", TG_PIPELINE_PARALLEL}, {"pipe", TG_PIPELINE_PARALLEL},  {"stage", TG_PIPELINE_PARALLEL},
};

/* These may follow a usual name, as in "dp_shard" or "pipeline_model_parallel". */
static const char *const suffixes[] = {"parallelism", "parallel", "replicate", "shard", "model",
                                       "dim",         "axis",     "mesh",      "group"};

static bool take(const char **text, const char *word)
{
    size_t length = strlen(word);
    if (strncasecmp(*text, word, length) != 0)
        return false;
    *text += length;
    return true;
}

static bool has_only_suffixes(const char *rest)
{
    for (bool taken = true; taken && *(rest += strspn(rest, "_-. "));) {
        taken = false;
        for (size_t i = 0; !taken && i < TG_COUNT(suffixes); i++)
            taken = take(&rest, suffixes[i]);
    }
    return !*rest;
}

/* Several dimensions of one parallelism are combined, with the first as the slowest. A name such as "dp_cp"
 * has some unknown part in a parallelism, whose coordinate is then not told. */
static void add_dimension(struct tg_coordinates *coordinates, bool *is_unclear, const char *name,
                          int64_t place, int64_t size)
{
    for (size_t i = 0; i < TG_COUNT(usual_names); i++) {
        const char *rest = name;
        if (!take(&rest, usual_names[i].name))
            continue;
        enum tg_parallelism parallelism = usual_names[i].parallelism;
        int64_t *along = &coordinates->along[parallelism];
        if (has_only_suffixes(rest)) {
            is_unclear[parallelism] |= *along > INT32_MAX;
            *along = is_unclear[parallelism] ? 0 : TG_MAX(*along, 0) * size + place;
            return;
        }
        is_unclear[parallelism] |= size > 1 && !isalpha((unsigned char)*rest);
    }
}

static bool parse(struct tg_coordinates *coordinates, const char *text)
{
    bool is_unclear[TG_PARALLELISM_COUNT] = {0};
    do {
        const char *name = text;
        size_t length = strcspn(text, ",=");
        int64_t place, size;
        text += length;
        if (!take(&text, "=") || !tg_take_number(&text, INT32_MAX, &place) || !take(&text, "/") ||
            !tg_take_number(&text, INT32_MAX, &size) || place >= size)
            return false;
        char *copy = tg_format("%.*s", (int)length, name);
        bool is_new = tg_names_add(&coordinates->dimensions, copy) == coordinates->places.count;
        TG_APPEND(coordinates->places, place);
        add_dimension(coordinates, is_unclear, copy, place, size);
        free(copy);
        if (!is_new)
            return false;
    } while (take(&text, ","));
    for (int parallelism = 0; parallelism < TG_PARALLELISM_COUNT; parallelism++)
        if (is_unclear[parallelism])
            coordinates->along[parallelism] = TG_NONE;
    return !*text;
}

static struct tg_coordinates coordinates_in(const char *mesh, int rank)
{
    const struct tg_coordinates none = {rank, {TG_NONE, TG_NONE, TG_NONE}};
    struct tg_coordinates coordinates = none;
    if (mesh && parse(&coordinates, mesh))
        return coordinates;
    tg_coordinates_free(&coordinates);
    return none;
}

static bool take_first_mesh(void *context, const struct tg_item *item)
{
    struct rank_mesh *mesh = context;
    const char *text = tg_text_argument(item, TG_KEY_MESH);
    if (text)
        mesh->text = tg_format("%s", text);
    return !text;
}

static bool place_ranks(struct tg_finding *finding, struct rank_mesh *meshes, const struct tg_trace *trace,
                        const struct tg_selection *selection)
{
    bool has_mesh = false;
    for (size_t i = 0; i < finding->ranks.count; i++) {
        int rank = finding->ranks.items[i];
        struct rank_mesh *mesh = &meshes[rank];
        if (!mesh->was_read && tg_may_have_argument(trace, selection, rank, TG_KEY_MESH) &&
            !tg_for_each_phase(trace, selection, rank, take_first_mesh, mesh) && !mesh->text)
            return false;
        mesh->was_read = true;
        TG_APPEND(finding->why.coordinates, coordinates_in(mesh->text, rank));
        has_mesh |= TG_LAST(finding->why.coordinates).places.count > 0;
    }
    if (!has_mesh)
        finding->why.coordinates.count = 0;
    return true;
}

bool tg_find_coordinates(struct tg_verdict *verdict, const struct tg_trace *trace,
                         const struct tg_selection *selection)
{
    struct rank_mesh *meshes = tg_allocate((size_t)trace->world_size, sizeof *meshes);
    bool read = true;
    for (size_t i = 0; read && i < verdict->findings.count; i++)
        read = place_ranks(&verdict->findings.items[i], meshes, trace, selection);
    for (size_t i = 0; read && i < verdict->minor.count; i++)
        read = place_ranks(&verdict->minor.items[i], meshes, trace, selection);
    for (int rank = 0; rank < trace->world_size; rank++)
        free(meshes[rank].text);
    free(meshes);
    return read;
}
