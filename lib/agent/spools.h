/* Reads the spools of all the rank's processes (runtime/control/spool_format.h). Each spool has a reader,
 * which follows its blocks and feeds them to a decoder. A block is given back to its process only once its
 * events are in the outbox and in a checkpoint. */
#ifndef TG_AGENT_SPOOLS_H
#define TG_AGENT_SPOOLS_H

#include "agent/folder.h"
#include "agent/packer.h"

struct tg_spools {
    struct tg_packer *packer;
    struct tg_folder *folder;
    TG_ARRAY(struct tg_spool_reader *) readers;
    uint32_t found, unread; /* These count the spools that were opened, and those given up. */
};

/* Opens the spools that have appeared. From then on they can be read even if they are deleted. */
void tg_spools_find_new(struct tg_spools *spools);

/* Finds new spools and ended processes. Returns whether any spool should be drained now. */
bool tg_spools_check(struct tg_spools *spools);

/* Ships all that the spools hold. For the arguments, see tg_decoder_settle. */
void tg_spools_drain(struct tg_spools *spools, int64_t closed_windows, int64_t stopped_at);

/* Stops reading this process's spools. */
void tg_spools_forget(struct tg_spools *spools, int64_t process);

/* Reads spools that nobody writes any more to their ends. Returns the last moment at which the rank is known
 * to have lived, which is not before `earliest`. The next drain clips the open ranges there. */
int64_t tg_spools_end_all(struct tg_spools *spools, int64_t earliest);

/* These put the readers into a checkpoint, just after shipping, and take them out. They must come last in
 * it. */
void tg_spools_save(const struct tg_spools *spools, struct tg_bytes *out);
void tg_spools_restore(struct tg_spools *spools, struct tg_unread *saved);

#endif
