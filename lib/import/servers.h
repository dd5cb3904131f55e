/* Reads what the names of an inference server's files say. ranks.h then renumbers the replicas' ranks. */
#ifndef TG_IMPORT_SERVERS_H
#define TG_IMPORT_SERVERS_H

#include "import/format.h"

/* Returns a number that tells the file's replica and orders it among the others, or TG_NONE. */
int64_t tg_replica_in_path(const char *path);

/* Removes, with a note, the traces that a server writes beside those of its ranks. */
void tg_skip_server_files(struct tg_import_files *files);

#endif
