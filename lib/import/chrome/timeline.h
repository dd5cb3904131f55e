/* Walks a document's records in the order of time, and makes events of them: one rank trace, or one for each
 * rank of an export. It carries what a record alone does not say, such as the step that is open and the step
 * in which a kernel was launched. */
#ifndef TG_IMPORT_CHROME_TIMELINE_H
#define TG_IMPORT_CHROME_TIMELINE_H

#include "import/chrome/document.h"
#include "import/execution_trace/execution_trace.h"
#include "import/format.h"

/* Adds the rank traces to the task. `execution` may be empty. Returns false on failure, after logging why. */
bool tg_interpret_document(struct tg_document *document, const struct tg_execution_trace *execution,
                           struct tg_import_task *task, bool *has_used_execution);

#endif
