/* The exchange folder, through which `hang` and `trigger` talk to the watchdog of each rank. It lies beside
 * the trace, because files are the only way to reach every node of a job whose MPI is stuck.
 *
 *     TRACE.ranks-JOB/question  from `hang` or `trigger`: every rank is to save its state
 *                     alarm     the same, from a rank that has been silent for --hang-timeout
 *                     order     from `trigger`: every rank is to record a window, and to save its state
 *                     keep      from the monitor: every rank is to keep a window (agent/monitor/orders.h)
 *                     state-N   from rank N (state.h)
 *
 * Whoever writes a file creates the folder, and whoever removes the last file removes the folder. */
#ifndef TG_ANALYSIS_HANG_EXCHANGE_H
#define TG_ANALYSIS_HANG_EXCHANGE_H

#include "core/files.h"
#include "core/text.h"

#define TG_QUESTION "question"
#define TG_ALARM "alarm"
#define TG_WINDOW_REQUEST "order"
#define TG_KEEP "keep"

/* The content of each of the first three files. Only a window request has steps or a length. */
struct tg_watch_request {
    int64_t id;               /* This is the asker's time of day. */
    struct tg_interval steps; /* They are empty for a window that has a length in their place. */
    union {
        int64_t length;
        int64_t wants_stacks; /* A question has this in place of a length. */
    };
};

struct tg_path tg_exchange_path(const char *trace, uint64_t job);
struct tg_path tg_state_file(int rank);

/* Returns the interval at which each rank looks for requests. It grows with the job, to spare the file
 * system. */
int64_t tg_exchange_interval(int world_size);

/* Returns a descriptor of the folder, or -1 with the cause in errno. It refuses a symbolic link, and
 * another user's folder. */
int tg_exchange_open(const char *path, bool create);

/* Writes under a temporary name and renames, so that no reader sees a part of the file. */
bool tg_exchange_write(int folder, const char *name, const void *data, size_t size);

/* Returns false unless the file is a regular one of at most `limit` bytes. */
bool tg_exchange_read(int folder, const char *name, size_t limit, struct tg_bytes *content);

/* Leaves the record as it is unless the folder is open and its file has exactly this size. */
void tg_exchange_read_record(int folder, const char *name, void *record, size_t size);

/* Reads a request. Its id is 0 if there is none. */
struct tg_watch_request tg_exchange_request(int folder, const char *name);

/* Removes the file, and the folder too if that leaves it empty. */
void tg_exchange_remove(const char *path, const char *name);

#endif
