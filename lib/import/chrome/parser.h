/* Parses a Chrome trace into a document. This module reads the keys around the list of events, and events.h
 * reads the list. */
#ifndef TG_IMPORT_CHROME_PARSER_H
#define TG_IMPORT_CHROME_PARSER_H

#include "import/chrome/document.h"

/* Takes a document that has been started. Returns false on failure, after logging why. */
bool tg_parse_document(struct tg_document *document);

#endif
