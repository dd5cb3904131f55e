/* Lets `merge` complete a job that commit 0d0839c ran. That release wrote format 1, which is revision 1 of
 * the schema, and version 1 of the control block.
 *
 *   What the job has left               How it is read today
 *   control, or mirror                  It is converted here, to a block that says revision 1.
 *   checkpoints, spools, members,       Their layouts are the released ones. Whoever changes one must
 *     and the manifest                    convert the old one here.
 *   the outbox, and parts               Each packet says its own revision.
 *
 * tests/end_to_end/test_killed_jobs.py merges jobs that the release wrote. */
#ifndef TG_AGENT_RECOVERY_FORMAT_1_H
#define TG_AGENT_RECOVERY_FORMAT_1_H

#include <stdbool.h>

/* Replaces a released control block in this spool folder by today's, and leaves any other as it is. The
 * caller holds the manifest's lock. Returns false, with a message, if the new block cannot be written. */
bool tg_convert_format_1_folder(const char *folder);

#endif
