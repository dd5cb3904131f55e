/* Reads the columns of a batch table. Several threads may do so at once. Private to lib/store. */
#ifndef TG_STORE_COLUMN_H
#define TG_STORE_COLUMN_H

#include "store/file.h"

#define TG_ALL_COLUMNS SIZE_MAX

/* Gives the batch this row's part of the table, with all fields or only the one at this offset. False if it
 * is damaged, with the cause in tg_file_cause. */
bool tg_read_columns(struct tg_file *file, const struct tg_batch_row *row, enum tg_batch_table table,
                     size_t only_offset, struct tg_batch *batch);

#endif
