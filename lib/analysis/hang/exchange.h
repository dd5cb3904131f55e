/* The folder beside a trace in which `hang` and `trigger` leave requests, and ranks their states. Files are
 * the one way that reaches every node of a job whose MPI is stuck. The folder exists only while it holds any.
 */
#ifndef TG_ANALYSIS_HANG_EXCHANGE_H
#define TG_ANALYSIS_HANG_EXCHANGE_H

#include "core/files.h"
#include "core/text.h"

#define TG_QUESTION "question"    /* every rank is to save its state */
#define TG_ALARM "alarm"          /* the same, from a rank that has been silent for --hang-timeout */
#define TG_WINDOW_REQUEST "order" /* every rank is to record a window, and then save its state */

struct tg_watch_request {
    int64_t id;               /* the asker's time of day */
    struct tg_interval steps; /* an order's; empty for a timed window */
    int64_t length;
};

struct tg_path tg_exchange_path(const char *trace, uint64_t job);
struct tg_path tg_state_file(int rank);

/* How often each rank looks for requests, so that a large job does not load the file system. */
int64_t tg_exchange_interval(int world_size);

/* A descriptor, or -1 with the cause in errno. A link, or another user's folder, is refused. */
int tg_exchange_open(const char *path, bool create);

/* The file appears whole. */
bool tg_exchange_write(int folder, const char *name, const void *data, size_t size);

/* False unless it is a plain file of at most `limit` bytes. */
bool tg_exchange_read(int folder, const char *name, size_t limit, struct tg_bytes *content);

/* The id is 0 if there is none. */
struct tg_watch_request tg_exchange_request(int folder, const char *name);

/* Removes the file, and the folder if that was its last. */
void tg_exchange_remove(const char *path, const char *name);

#endif
