/* How a new trace gets its name. Private to lib/store. */
#ifndef TG_STORE_PUBLISH_H
#define TG_STORE_PUBLISH_H

#include <stdbool.h>
#include <stdint.h>

/* An empty file at `unready`, in the folder of `path`. -1, with a message, on failure. */
int tg_create_unready(const char *path, const char *unready);

/* An earlier file of that name gets a numbered one, as do its folders. A failure leaves its cause in errno.
 */
bool tg_publish(const char *unready, const char *path, uint64_t job, bool keep_parts);

#endif
