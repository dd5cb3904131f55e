/* Adds PyTorch's operators to their window. The program only has torch.profiler write its file into the spool
 * folder, and spools an operators record (runtime/control/spool_format.h). The importer reads that file here.
 *
 * The file is read when its record is decoded, and deleted once a checkpoint lies beyond that record. So a
 * successor neither loses nor repeats an operator. */
#ifndef TG_AGENT_OPERATORS_H
#define TG_AGENT_OPERATORS_H

#include "agent/packer.h"
#include "runtime/control/spool_format.h"

/* Takes a record that has been checked. A file that cannot be read is logged, and counts as one dropped
 * event. */
void tg_add_operators(struct tg_packer *packer, int64_t process, const struct tg_operators_record *record);

#endif
