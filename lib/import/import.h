/* Turns the files of other profilers into a trace. docs/importing.md says what it reads.
 *
 *   for each file, on any thread of any process       for the whole job, on the team's leader
 *   discovery -> the file's format -> builder    ->   layout -> groups -> alignment -> writing
 *                                       |                                                ^
 *                                       +------------ events, in a scratch file ---------+
 *
 * Each format has a folder (see format.h); json/ and alignment/ are stages that formats share. A format turns
 * a file into rank traces (see rank_trace.h). Their events go to the scratch file at once, so memory grows
 * only with the communication. The caller owns the job and the list of files. */
#ifndef TG_IMPORT_IMPORT_H
#define TG_IMPORT_IMPORT_H

#include "import/discovery.h"
#include "import/rank_trace.h"
#include "import/writing.h"
#include "work/team.h"

/* Reads the files into a job that is zeroed but for its scratch folder and step range. The job then refers to
 * the files' paths. All the team's processes call this; only the leader brings files and gets the job.
 * Returns false on failure, after logging why. */
bool tg_import_read(struct tg_job *job, struct tg_import_files *files, const struct tg_team *team);

void tg_import_free(struct tg_job *job);

#endif
