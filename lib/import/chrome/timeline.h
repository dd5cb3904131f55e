/* Follows a document's records through time, and makes of them the events of one recording, or of one for
 * each rank of an export. */
#ifndef TG_IMPORT_CHROME_TIMELINE_H
#define TG_IMPORT_CHROME_TIMELINE_H

#include "import/execution_trace/execution_trace.h"
#include "import/recording.h"

/* Appends to the recordings, whose events go to the scratch file. `number` differs from file to file. False
 * on failure, with a message. */
bool tg_follow_document(struct tg_document *document, const struct tg_execution_trace *execution,
                        size_t number, struct tg_scratch *scratch, struct tg_recording_list *recordings);

#endif
