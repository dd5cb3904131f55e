#include "report/page_traffic.h"

#include "analysis/matching.h"

enum {
    MAX_BINS = 64
};

static void add_message(void *context, const struct tg_pair_volume *message)
{
    struct tg_traffic_matrix *matrix = context;
    if (message->from == TG_NONE || message->to == TG_NONE)
        return;
    tg_volume_add(&matrix->total, &message->volume);
    tg_volume_add(&matrix->cells[message->from / matrix->each * matrix->bins + message->to / matrix->each],
                  &message->volume);
}

/* The messages need only a section's matching, which costs much less than its graph. */
static bool add_section(struct tg_traffic_matrix *matrix, const struct tg_sections *sections, size_t index)
{
    struct tg_selection selection = tg_section_selection(sections, index);
    struct tg_matching matching = {.counted = sections->bounds.items[index].owned};
    bool matched = tg_match_trace(&matching, sections->trace, &selection);
    if (matched)
        tg_for_each_message(&matching, &selection, add_message, matrix);
    tg_matching_free(&matching);
    return matched;
}

void tg_fill_traffic_matrix(struct tg_traffic_matrix *matrix, struct tg_sections *sections)
{
    matrix->ranks = sections->trace->world_size;
    matrix->each = (matrix->ranks + MAX_BINS - 1) / MAX_BINS;
    matrix->bins = (matrix->ranks + matrix->each - 1) / matrix->each;
    matrix->cells = tg_allocate((size_t)matrix->bins * (size_t)matrix->bins, sizeof *matrix->cells);
    if (sections->bounds.count == 1 && sections->is_loaded) {
        tg_for_each_message(&sections->matching, &sections->selection, add_message, matrix);
        return;
    }
    tg_sections_unload(sections);
    bool matched = true;
    for (size_t i = 0; matched && i < sections->bounds.count; i++)
        matched = add_section(matrix, sections, i);
    /* No matrix is better than a part of one. The matching has said what is wrong. */
    if (!matched)
        matrix->total = (struct tg_volume){0};
}

void tg_write_traffic_matrix(struct tg_json *json, const struct tg_traffic_matrix *matrix)
{
    if (matrix->total.count == 0)
        return;
    tg_json_open(json, "traffic", '{');
    tg_json_integer(json, "ranks", matrix->ranks);
    tg_json_integer(json, "each", matrix->each);
    tg_json_integer(json, "bins", matrix->bins);
    tg_json_open(json, "cells", '[');
    for (int i = 0; i < matrix->bins * matrix->bins; i++) {
        const struct tg_volume *cell = &matrix->cells[i];
        if (cell->count == 0)
            continue;
        tg_json_open(json, NULL, '[');
        tg_json_integer(json, NULL, i / matrix->bins);
        tg_json_integer(json, NULL, i % matrix->bins);
        tg_json_integer(json, NULL, cell->count);
        tg_json_integer(json, NULL, cell->bytes);
        tg_json_optional(json, NULL, tg_volume_bandwidth(cell));
        tg_json_close(json, ']');
    }
    tg_json_close(json, ']');
    tg_json_close(json, '}');
}
