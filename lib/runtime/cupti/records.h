/* Reads CUPTI's activity records. They may come late, in any order, and on any thread. */
#ifndef TG_RUNTIME_CUPTI_RECORDS_H
#define TG_RUNTIME_CUPTI_RECORDS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

void tg_cupti_record_buffer(uint8_t *buffer, size_t size);

/* After a flush: records what was waiting for other records, if they are overdue or `all_seen`. */
void tg_cupti_settle(bool all_seen);

#endif
