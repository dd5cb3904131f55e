/* Format 1 kept some facts only in English text. These functions recover them as a file is opened, so that no
 * other code compares such text. Private to lib/store. */
#ifndef TG_STORE_FORMAT_1_H
#define TG_STORE_FORMAT_1_H

#include "store/schema.h"

/* This reason is shown to people in any format, and in format 1 it also stands for the drop's kind. */
#define TG_CLOCKS_REPLACED "clock samples, which the job's communication replaces"

/* Fills the attributes that format 1 had as lines of `settings`. */
void tg_format_1_complete_header(struct tg_trace_header *header);

/* Gives each drop the kind that its reason stood for. */
void tg_format_1_complete_drops(struct tg_drop_note *drops, size_t count);

#endif
