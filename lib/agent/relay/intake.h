/* Rank 0's side of the relay (folder.h), for one trace. It appends the parts that other ranks have delivered,
 * and answers with receipts once they are committed. */
#ifndef TG_AGENT_RELAY_INTAKE_H
#define TG_AGENT_RELAY_INTAKE_H

#include "runtime/control/control.h"
#include "store/writer.h"

struct tg_intake;

/* Serves the trace that `writer` writes at `path`. The relay's folder is made with the first receipts. */
struct tg_intake *tg_intake_open(struct tg_control *control, const char *path, uint64_t id,
                                 struct tg_writer *writer);

/* Appends the parts that have arrived. A failure to write shows at the writer's next commit. */
void tg_intake_take(struct tg_intake *intake);

/* Says that all is committed. It removes those parts and writes the receipts. Returns how many flushes of
 * every rank are in the trace, of which rank 0's own are `own_flushes`. */
int64_t tg_intake_acknowledge(struct tg_intake *intake, int64_t own_flushes);

/* Returns where the trace lies now, since a later job may have renamed it. */
struct tg_path tg_intake_trace(const struct tg_intake *intake);

/* Removes the folder, and frees the intake, which may be NULL. */
void tg_intake_close(struct tg_intake *intake);

#endif
