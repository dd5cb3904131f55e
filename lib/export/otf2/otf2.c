/* The OTF2 export: an archive for Vampir and Scalasca, written through the OTF2 library (archive.h).
 *
 *     survey.h          reads each rank, for its locations and its part of the catalogue
 *     communication.h   settles which messages and collectives get records
 *     events.h          reads each rank again, and writes its records
 *     definitions.h     writes what they refer to
 *
 * The team's threads share the ranks. The team must have only one process. */
#include <inttypes.h>

#include "core/log.h"
#include "export/otf2/archive.h"
#include "export/otf2/definitions.h"

static bool survey_rank(void *context, size_t index)
{
    struct tg_otf2_job *job = context;
    return tg_otf2_survey(job->export, &job->communication, job->communication.ranks.items[index],
                          &job->ranks[index]);
}

static bool take_survey(void *context, size_t index)
{
    struct tg_otf2_job *job = context;
    tg_otf2_catalogue_merge(&job->catalogue, &job->ranks[index].catalogue);
    tg_otf2_catalogue_free(&job->ranks[index].catalogue);
    return true;
}

static bool write_rank(void *job, size_t index)
{
    return tg_otf2_write_events(job, index);
}

static bool take_nothing(void *job, size_t index)
{
    (void)job, (void)index;
    return true;
}

static bool write_archive(struct tg_otf2_job *job, struct tg_folder *folder)
{
    const struct tg_export *export = job->export;
    size_t ranks = job->communication.ranks.count;
    if (!tg_team_work(export->team, &(struct tg_tasks){ranks, job, survey_rank, NULL, take_survey}))
        return false;
    tg_otf2_settle(&job->communication);
    job->archive = tg_otf2_open(folder, ranks);
    if (!job->archive)
        return false;
    bool written = tg_team_work(export->team, &(struct tg_tasks){ranks, job, write_rank, NULL, take_nothing});
    if (written) {
        OTF2_Archive_CloseEvtFiles(job->archive);
        tg_otf2_write_definitions(job);
    }
    return tg_otf2_close(job->archive, folder) && written;
}

bool tg_export_otf2(const struct tg_export *export)
{
    struct tg_folder folder;
    if (!tg_folder_open(&folder, export->path, export->team))
        return false;
    struct tg_otf2_job job = {.export = export, .communication = tg_otf2_communication_of(export)};
    job.ranks = tg_allocate(job.communication.ranks.count, sizeof *job.ranks);
    /* Readers open only the locations that are defined, so no older file matters but one of markers. */
    bool written = tg_folder_close(&folder, write_archive(&job, &folder), "traces.marker");
    if (written && job.communication.left_out > 0)
        tg_log("%" PRId64 " sends, receives and shares in collectives are only regions, because a call that "
               "belongs with each is not in the archive",
               job.communication.left_out);
    for (size_t i = 0; i < job.communication.ranks.count; i++)
        tg_otf2_rank_free(&job.ranks[i]);
    free(job.ranks);
    tg_otf2_catalogue_free(&job.catalogue);
    tg_otf2_communication_free(&job.communication);
    return written;
}
