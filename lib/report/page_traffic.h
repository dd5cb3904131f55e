/* The communication matrix of the HTML page. Neighbouring ranks share a bin, so its size does not grow with
 * the job's. Its JSON, for page.js, is absent if there are no messages:
 *
 *     traffic   {ranks, each: the ranks in a bin, bins, cells: [from, to, messages, bytes, bytes a second],
 * ...}
 *
 * The caller frees `cells`. */
#ifndef TG_REPORT_PAGE_TRAFFIC_H
#define TG_REPORT_PAGE_TRAFFIC_H

#include "analysis/summary/messages.h"
#include "analysis/verdict/sections.h"
#include "export/output/json.h"

struct tg_traffic_matrix {
    int ranks, each, bins;
    struct tg_volume *cells; /* by the sender's bin, and then by the receiver's */
    struct tg_volume total;
};

/* Takes a zeroed matrix. It goes through the verdict's sections, and so needs no more memory than they do. */
void tg_fill_traffic_matrix(struct tg_traffic_matrix *matrix, struct tg_sections *sections);

void tg_write_traffic_matrix(struct tg_json *json, const struct tg_traffic_matrix *matrix);

#endif
