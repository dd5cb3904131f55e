/* Reads one batch's rows of a batch table. Several threads may do so at once. Private to lib/store. */
#ifndef TG_STORE_COLUMN_H
#define TG_STORE_COLUMN_H

#include "store/file.h"

/* Some columns of a table, by their offsets in its struct. A count of 0 stands for all columns. */
struct tg_column_choice {
    size_t count;
    size_t offsets[3];
};

#define TG_ALL_COLUMNS ((struct tg_column_choice){0})

/* Gives the batch the rows that the index names, with at least the chosen columns filled. Returns false if
 * they are damaged, with the cause in tg_hdf5_cause. */
bool tg_read_columns(struct tg_file *file, const struct tg_batch_row *row, enum tg_batch_table table,
                     struct tg_column_choice choice, struct tg_batch *batch);

#endif
