/* The last stage of an import: it stores a job as a trace, one rank at a time.
 *
 * Most events are packed already, and are copied from the scratch file. Held events get their operations
 * here, and are packed then. */
#ifndef TG_IMPORT_WRITING_H
#define TG_IMPORT_WRITING_H

#include "import/rank_trace.h"

/* Returns false on failure, after logging why, and then leaves no file behind. */
bool tg_import_write(struct tg_job *job, const char *path, const char *command);

#endif
