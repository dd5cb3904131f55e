#include "export/otf2/survey.h"

#include <inttypes.h>

#include "export/otf2/labels.h"
#include "export/otf2/regions.h"
#include "export/timeline/lanes.h"

struct survey {
    struct tg_otf2_rank *result;
    struct tg_otf2_labels labels;
    struct tg_lanes lanes;
    TG_ARRAY(struct tg_otf2_location) by_lane;
};

static void note_operations(struct survey *survey, const struct tg_item *item)
{
    const struct tg_otf2_communication *communication = survey->labels.communication;
    const uint32_t *endpoints = tg_endpoints_of_event(communication->matching, item);
    for (uint32_t i = 0; i < item->event->operation_count; i++) {
        const struct tg_endpoint *endpoint = &communication->matching->endpoints.items[endpoints[i]];
        uint8_t phase = item->batch->operations.items[item->event->first_operation + i].phase;
        if (phase & TG_POSTS)
            communication->posts[endpoints[i]] = (struct tg_otf2_post){
                tg_otf2_collective_of(endpoint->kind, item->name), phase == TG_BLOCKING};
        const struct tg_field *file =
            tg_is_io(endpoint->kind) ? tg_fields_find(&survey->labels.fields, TG_KEY_FILE) : NULL;
        if (file && file->text)
            tg_otf2_number(&survey->result->catalogue, TG_OTF2_FILE_NAME, endpoint->communicator, file->text);
    }
}

static bool visit(void *context, const struct tg_item *item)
{
    struct survey *survey = context;
    size_t lane = tg_lanes_assign(&survey->lanes, item);
    while (survey->by_lane.count <= lane)
        TG_APPEND(survey->by_lane, (struct tg_otf2_location){.device = item->track->device});
    survey->by_lane.items[lane].events++;
    if (item->event->kind == TG_MPI_CALL)
        survey->by_lane.items[lane].mpi_calls++;
    struct tg_interval *time = &survey->result->time;
    *time = (struct tg_interval){TG_MIN(time->first, item->event->start),
                                 TG_MAX(time->end, tg_event_end(item->event))};
    tg_otf2_label(&survey->labels, item);
    note_operations(survey, item);
    return true;
}

/* Scalasca reads only a rank's first location, so that is the thread with the most MPI calls. Returns
 * SIZE_MAX if the rank has no thread. */
static size_t main_lane(const struct survey *survey, const size_t *order)
{
    size_t best = SIZE_MAX;
    for (size_t i = 0; i < survey->by_lane.count; i++) {
        const struct tg_lane *lane = &survey->lanes.all.items[order[i]];
        if (lane->track.device == TG_NONE && lane->use == TG_LANE_MAIN &&
            (best == SIZE_MAX ||
             survey->by_lane.items[order[i]].mpi_calls > survey->by_lane.items[best].mpi_calls))
            best = order[i];
    }
    return best;
}

static void list_locations(struct survey *survey)
{
    struct tg_otf2_rank *result = survey->result;
    const struct tg_lane *lanes = survey->lanes.all.items;
    size_t *order = tg_lanes_order(&survey->lanes), first = main_lane(survey, order);
    struct tg_bytes storage = {0};
    result->location_of_lane = tg_allocate(survey->by_lane.count, sizeof *result->location_of_lane);
    TG_APPEND(result->locations, (struct tg_otf2_location){.device = TG_NONE});
    for (size_t i = 0; i < survey->by_lane.count; i++) {
        const struct tg_lane *lane = &lanes[order[i]];
        struct tg_otf2_location location = survey->by_lane.items[order[i]];
        const char *title = tg_lane_title(&survey->lanes, lane, &storage);
        location.name = lane->track.process == lanes[first == SIZE_MAX ? *order : first].track.process
                            ? tg_format("%s", title)
                            : tg_format("%s (process %" PRId64 ")", title, lane->track.process);
        if (order[i] == first)
            result->locations.items[0] = location;
        else
            result->location_of_lane[order[i]] = TG_APPEND(result->locations, location);
    }
    if (first == SIZE_MAX)
        result->locations.items->name = tg_format("%s", "(no events)");
    free(storage.items);
    free(order);
}

bool tg_otf2_survey(const struct tg_export *export, const struct tg_otf2_communication *communication,
                    int rank, struct tg_otf2_rank *result)
{
    struct survey survey = {result, {&result->catalogue, communication}};
    result->time = (struct tg_interval){INT64_MAX, INT64_MIN};
    bool read = tg_for_each_event(export->trace, export->selection, rank, visit, &survey);
    list_locations(&survey);
    if (result->locations.items->mpi_calls > 0)
        tg_otf2_program_region(&result->catalogue);
    tg_otf2_labels_free(&survey.labels);
    tg_lanes_free(&survey.lanes);
    free(survey.by_lane.items);
    return read;
}

void tg_otf2_rank_free(struct tg_otf2_rank *rank)
{
    for (size_t i = 0; i < rank->locations.count; i++)
        free(rank->locations.items[i].name);
    free(rank->locations.items);
    free(rank->location_of_lane);
    tg_otf2_catalogue_free(&rank->catalogue);
}
