#include "analysis/verdict/explanation.h"

static void free_site(const struct tg_call_site *site)
{
    free(site->call);
    free(site->function);
    free(site->location);
}

void tg_coordinates_free(struct tg_coordinates *coordinates)
{
    tg_names_free(&coordinates->dimensions);
    free(coordinates->places.items);
}

void tg_explanation_free(struct tg_explanation *why)
{
    for (size_t i = 0; i < why->coordinates.count; i++)
        tg_coordinates_free(&why->coordinates.items[i]);
    free(why->coordinates.items);
    free(why->tokens.module);
    tg_call_tree_free(&why->tree);
    free(why->location);
    for (size_t i = 0; i < why->others.count; i++)
        free(why->others.items[i].location);
    free(why->others.items);
    free(why->gpus.items);
    free(why->range);
    free(why->kernels);
    free_site(&why->after);
    free_site(&why->before);
    tg_surroundings_free(&why->surroundings);
}
