/* Writes the records of MPI-IO. Each open file is a handle, which all members of its communicator share. */
#ifndef TG_EXPORT_OTF2_FILE_IO_H
#define TG_EXPORT_OTF2_FILE_IO_H

#include "export/otf2/records.h"

/* The trace does not say how a file was opened, so each handle allows all that a record can do with it. */
#define TG_OTF2_ACCESS_MODE OTF2_IO_ACCESS_MODE_READ_WRITE

void tg_otf2_start_io(const struct tg_otf2_records *records, struct tg_otf2_operation operation);
void tg_otf2_end_io(const struct tg_otf2_records *records, struct tg_otf2_operation operation);

#endif
