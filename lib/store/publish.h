/* A new trace is made under a hidden name, `unready`, and gets its real name once it can be read. Private to
 * lib/store. */
#ifndef TG_STORE_PUBLISH_H
#define TG_STORE_PUBLISH_H

#include <stdbool.h>
#include <stdint.h>

/* Creates the empty file `unready` in the folder of `path`. Returns its descriptor, or -1 with a message. */
int tg_create_unready(const char *path, const char *unready);

/* Renames `unready` to `path`. An earlier file of that name gets a number, and so do its parts folders. A
 * failure leaves its cause in errno. */
bool tg_publish(const char *unready, const char *path, uint64_t job, bool keep_parts);

#endif
