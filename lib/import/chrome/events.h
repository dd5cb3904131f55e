/* Reads the list `traceEvents` into a document: timed events become records, and metadata become the names of
 * threads and processes. */
#ifndef TG_IMPORT_CHROME_EVENTS_H
#define TG_IMPORT_CHROME_EVENTS_H

#include "import/chrome/document.h"
#include "import/json/scanner.h"

/* The scanner has read the list's opening bracket. A failure shows in its state. */
void tg_read_events(struct tg_document *document, struct tg_scanner *scanner);

#endif
