/* Notices what in a file would make its GPU figures wrong without any error, and prints a note on it:
 *
 * - the events of an accelerator that we do not know, which count as the host's, or as compute;
 * - a kernel that ends after later work on its own stream, so that its end time cannot be right.
 *
 * The events themselves are stored as the file has them. */
#ifndef TG_IMPORT_CHROME_DOUBTS_H
#define TG_IMPORT_CHROME_DOUBTS_H

#include "import/chrome/kineto.h"

#define TG_MAX_QUOTED_NAME 80

/* Of the kernels that have begun on one stream, this one ends last. */
struct tg_last_kernel {
    int64_t start, end, correlation;
    int64_t covered; /* This counts the later work that ends before it does. */
    int64_t excess;  /* This is its time after the start of the first such work. */
    char name[TG_MAX_QUOTED_NAME];
};

struct tg_doubts {
    const struct tg_document *document;
    struct tg_doubted_row *rows; /* one for each of the document's threads */

    char accelerator[2 * TG_MAX_QUOTED_NAME]; /* This says what first showed an unknown one, or is empty. */
    char first_misplaced[TG_MAX_QUOTED_NAME];
    int64_t misplaced; /* This counts a device's events that are taken for the host's. */
    int64_t kernels;

    struct tg_map stream_index; /* by a track's key, an index into `streams` plus one */
    TG_ARRAY(struct tg_last_kernel) streams;
    struct tg_last_kernel worst;
    int64_t covering, excess; /* These count and sum the kernels that cover later work. */
};

void tg_doubts_start(struct tg_doubts *doubts, const struct tg_document *document);

/* Takes the slices in the order of time. */
void tg_doubts_see(struct tg_doubts *doubts, const struct tg_file_record *record,
                   const struct tg_meaning *meaning);

/* Prints the notes, and frees what the struct owns. */
void tg_doubts_finish(struct tg_doubts *doubts);

#endif
