#include "export/otf2/events.h"

#include "export/otf2/archive.h"
#include "export/otf2/location.h"
#include "export/timeline/lanes.h"

/* Sixteen threads then stay within the usual limit of 1,024 descriptors. */
enum {
    MAX_OPEN_FILES = 32
};

enum state {
    NOT_BEGUN,
    OPEN,
    PUT_OFF, /* Its first event found no room, so it waits for the next pass. */
    WRITTEN,
};

struct file {
    enum state state;
    uint64_t events;
    struct tg_otf2_location_writer *writer; /* It has one only while it is open. */
};

struct pass {
    struct tg_otf2_job *job;
    size_t archive_rank;
    struct tg_otf2_rank *rank;
    struct file *files; /* It is indexed by location. */
    size_t open_files, written_files;
    struct tg_lanes lanes;
    struct tg_otf2_labels labels;
    OTF2_AttributeList *attributes;
};

static bool open_file(struct pass *pass, size_t index)
{
    struct tg_otf2_job *job = pass->job;
    OTF2_EvtWriter *writer =
        OTF2_Archive_GetEvtWriter(job->archive, tg_otf2_location_number(pass->archive_rank, index));
    if (!writer)
        return false;
    bool calls_mpi = index == 0 && pass->rank->locations.items->mpi_calls > 0;
    struct file *file = &pass->files[index];
    *file = (struct file){OPEN, 0, tg_allocate(1, sizeof *file->writer)};
    *file->writer = (struct tg_otf2_location_writer){{writer, &job->communication},
                                                     pass->attributes,
                                                     calls_mpi ? tg_otf2_program_region(&job->catalogue)
                                                               : OTF2_UNDEFINED_REGION};
    pass->open_files++;
    return true;
}

static void close_file(struct pass *pass, size_t index)
{
    struct file *file = &pass->files[index];
    OTF2_EvtWriter *writer = file->writer->records.writer;
    tg_otf2_finish_location(file->writer);
    OTF2_EvtWriter_GetNumberOfEvents(writer, &pass->rank->locations.items[index].records);
    tg_otf2_close_events(pass->job->archive, writer);
    free(file->writer);
    *file = (struct file){WRITTEN};
    pass->open_files--;
    pass->written_files++;
}

static bool visit(void *context, const struct tg_item *item)
{
    struct pass *pass = context;
    size_t index = pass->rank->location_of_lane[tg_lanes_assign(&pass->lanes, item)];
    struct file *file = &pass->files[index];
    if (file->state == NOT_BEGUN && pass->open_files == MAX_OPEN_FILES)
        file->state = PUT_OFF;
    if (file->state == NOT_BEGUN && !open_file(pass, index))
        return false;
    if (file->state == OPEN) {
        tg_otf2_label(&pass->labels, item);
        tg_otf2_write_event(file->writer, item, &pass->labels);
        if (++file->events == pass->rank->locations.items[index].events)
            close_file(pass, index);
    }
    return !tg_otf2_has_failed();
}

bool tg_otf2_write_events(struct tg_otf2_job *job, size_t archive_rank)
{
    struct tg_otf2_rank *rank = &job->ranks[archive_rank];
    struct pass pass = {.job = job,
                        .archive_rank = archive_rank,
                        .rank = rank,
                        .files = tg_allocate(rank->locations.count, sizeof *pass.files),
                        .labels = {&job->catalogue, &job->communication},
                        .attributes = OTF2_AttributeList_New()};
    /* Readers want a file even for a location with no events. */
    if (rank->locations.items->events == 0 && open_file(&pass, 0))
        close_file(&pass, 0);
    bool going = !tg_otf2_has_failed();
    while (going && pass.written_files < rank->locations.count) {
        going = tg_for_each_event(job->export->trace, job->export->selection,
                                  job->communication.ranks.items[archive_rank], visit, &pass);
        tg_lanes_free(&pass.lanes);
        for (size_t i = 0; i < rank->locations.count; i++) {
            if (pass.files[i].state == OPEN)
                close_file(&pass, i);
            else if (pass.files[i].state == PUT_OFF)
                pass.files[i].state = NOT_BEGUN;
        }
    }
    OTF2_AttributeList_Delete(pass.attributes);
    tg_otf2_labels_free(&pass.labels);
    free(pass.files);
    return going && !tg_otf2_has_failed();
}
