/* Pairs a document's begin and end events into records with a duration.
 *
 * An end closes the latest open begin of its thread, or of its id if it is asynchronous. A begin with no end
 * lasts until the file's last time, and is marked unfinished. An end with no begin is counted as lost. */
#ifndef TG_IMPORT_CHROME_BEGIN_END_H
#define TG_IMPORT_CHROME_BEGIN_END_H

#include "import/chrome/document.h"

void tg_pair_begins_and_ends(struct tg_document *document);

#endif
