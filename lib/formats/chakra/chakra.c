/* Chakra execution traces: a dependency graph for each rank (graph.h). */
#include "formats/chakra/graph.h"
#include "formats/chakra/starts.h"

static bool add_event(void *context, const struct tg_item *item)
{
    struct tg_graph *graph = context;
    const struct tg_event *event = item->event;
    tg_graph_release(graph, event->start);
    tg_host_end_synchronisations(graph, event->start);
    if (tg_is_host_work(item))
        tg_host_add_event(graph, item);
    else if (tg_is_gpu_work(event->kind) || event->operation_count > 0)
        tg_streams_add_work(graph, item);
    if (event->operation_count > 0)
        graph->sides += event->operation_count;
    return !graph->writer->output->error;
}

static bool stop_at_mpi(void *found, const struct tg_item *item)
{
    *(bool *)found = item->event->kind == TG_MPI_CALL;
    return !*(bool *)found;
}

static bool uses_mpi(const struct tg_export *export, int rank)
{
    const struct tg_matching *matching = export->matching;
    size_t end =
        rank + 1 < export->trace->world_size ? matching->first_row[rank + 1] : matching->side_of_row.count;
    bool found = false;
    if (end > matching->first_row[rank])
        tg_for_each_event(export->trace, export->selection, rank, stop_at_mpi, &found);
    return found;
}

static bool write_rank(struct tg_chakra_writer *writer, int rank, struct tg_turn *turns,
                       const int64_t *late_starts)
{
    const struct tg_export *export = writer->export;
    if (!tg_chakra_begin_rank(writer, rank))
        return false;
    writer->rank_uses_mpi = uses_mpi(export, rank);
    struct tg_graph graph = {.writer = writer,
                             .matching = export->matching,
                             .turns = turns,
                             .threads_apart = writer->rank_uses_mpi,
                             .late_starts = export->trace->window_count > 0 ? late_starts + rank : NULL,
                             .launches = {.by_window = export->trace->imported}};
    if (export->matching->side_of_row.count > 0)
        graph.sides = export->matching->side_of_row.items + export->matching->first_row[rank];
    bool read = tg_for_each_event(export->trace, export->selection, rank, add_event, &graph);

    tg_graph_release(&graph, INT64_MAX);
    tg_host_finish(&graph);
    tg_streams_finish(&graph);
    tg_graph_free(&graph);
    return tg_chakra_end_rank(writer, read);
}

bool tg_export_chakra(const struct tg_export *export)
{
    struct tg_chakra_writer writer = {.export = export};
    if (!tg_folder_open(&writer.folder, export->path))
        return false;
    struct tg_turn *turns = tg_chakra_order(&writer);
    int64_t *late_starts = tg_chakra_late_starts(export);
    /* The simulator wants a file for every rank, recorded or not. */
    bool written = true;
    for (int rank = 0; written && rank < export->trace->world_size; rank++)
        written = write_rank(&writer, rank, turns, late_starts);
    free(turns);
    free(late_starts);
    return tg_chakra_finish(&writer, written);
}
