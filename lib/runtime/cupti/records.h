/* Reads CUPTI's activity records. It records CUDA calls and overhead at once, and passes the rest to
 * work.h and memory.h. Records may come late, in any order and on any thread, so one lock serialises all
 * of this. */
#ifndef TG_RUNTIME_CUPTI_RECORDS_H
#define TG_RUNTIME_CUPTI_RECORDS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

void tg_cupti_record_buffer(uint8_t *buffer, size_t size);

/* Follows a flush. It records the events that wait for other records, if they are overdue or if `all_seen`
 * says that no more will come. */
void tg_cupti_settle(bool all_seen);

#endif
