/* Notices what in a file would make its GPU figures wrong without any error, and prints a note on it:
 *
 * - the events of an accelerator that we do not know, which count as the host's, or as compute;
 * - a kernel that ends after later work on its own stream, so that its end time cannot be right (covering.h).
 *
 * The events themselves are stored as the file has them. */
#ifndef TG_IMPORT_CHROME_DOUBTS_H
#define TG_IMPORT_CHROME_DOUBTS_H

#include "import/chrome/kineto.h"
#include "import/covering.h"

struct tg_doubts {
    const struct tg_document *document;
    struct tg_doubted_row *rows; /* one for each of the document's threads */

    char accelerator[2 * TG_MAX_QUOTED_NAME]; /* This says what first showed an unknown one, or is empty. */
    char first_misplaced[TG_MAX_QUOTED_NAME];
    int64_t misplaced; /* This counts a device's events that are taken for the host's. */
    int64_t kernels;

    struct tg_covering covering;
};

void tg_doubts_start(struct tg_doubts *doubts, const struct tg_document *document);

/* Takes the slices in the order of time. */
void tg_doubts_see(struct tg_doubts *doubts, const struct tg_file_record *record,
                   const struct tg_meaning *meaning);

/* Prints the notes, and frees what the struct owns. */
void tg_doubts_finish(struct tg_doubts *doubts);

#endif
