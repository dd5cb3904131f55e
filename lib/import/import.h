/* Turns the files of other profilers into a trace. docs/importing.md says what it reads.
 *
 * Each file is read on its own, and shares nothing with the others but the scratch file: discovery, then
 * document (scanner, events, sorter), then timeline (kineto, ascend, flows, collectives, builder). Then
 * layout, groups and alignment (guesses, meetings) see the whole job, and writing stores it. */
#ifndef TG_IMPORT_IMPORT_H
#define TG_IMPORT_IMPORT_H

#include "import/discovery.h"
#include "import/recording.h"

/* These log the cause of a failure. The job starts zeroed, but for the folder of its scratch file, and refers
 * to the sources' paths. All the team's processes read; only the leader brings sources, gets the job and
 * writes it. */
bool tg_import_read(struct tg_job *job, struct tg_import_files *files, const struct tg_team *team);
bool tg_import_write(struct tg_job *job, const char *path, const char *command);
void tg_import_free(struct tg_job *job);

const char *tg_loss_reason(enum tg_loss loss);

#endif
