/* What the readers of counters share: a way to add readings to a batch, and a pace that keeps a costly reader
 * within its share of a core. */
#ifndef TG_AGENT_SAMPLING_COUNTERS_ROWS_H
#define TG_AGENT_SAMPLING_COUNTERS_ROWS_H

#include "core/batch.h"
#include "core/readings.h"

/* Where readings go, and the time that they describe. With no batch they are dropped. */
struct tg_rows_out {
    struct tg_batch *batch;
    int64_t start, end;
};

/* A reading's value, and what it is about. */
struct tg_value {
    int64_t value;
    int32_t unit;
    int64_t process;
    const char *detail; /* It may be NULL. */
};

void tg_add_reading(struct tg_rows_out out, enum tg_reading_name name, struct tg_value value);

/* Adds a reading about the whole rank, unless it is 0. */
void tg_add_count(struct tg_rows_out out, enum tg_reading_name name, int64_t count);

/* Copies a reading from one batch to another. As in tg_add_reading, a gauge that has kept its value only
 * makes its last row longer. */
void tg_copy_reading(struct tg_batch *to, const struct tg_batch *from, struct tg_reading reading);

/* A zeroed pace is due. */
struct tg_pace {
    int64_t read_at; /* It is 0 before the first reading. */
    int64_t due_at, cpu_time_before;
};

/* Says whether a reading is due. If so, tg_pace_end must follow it. */
bool tg_pace_begin(struct tg_pace *pace, int64_t now);

/* The next reading is due after `period`, or after `part` times the CPU time that this one took. */
void tg_pace_end(struct tg_pace *pace, int64_t now, int64_t period, int part);

/* Narrows `out` to the time since the last reading. The first reading has nothing to compare with. */
static inline struct tg_rows_out tg_since_last(struct tg_rows_out out, const struct tg_pace *pace)
{
    return (struct tg_rows_out){pace->read_at ? out.batch : NULL, pace->read_at, out.end};
}

#endif
