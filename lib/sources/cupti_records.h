/* Turns CUPTI's activity records into events, each in the window and step of the call that launched it. */
#ifndef TG_SOURCES_CUPTI_RECORDS_H
#define TG_SOURCES_CUPTI_RECORDS_H

#include <stddef.h>
#include <stdint.h>

void tg_cupti_record_buffer(uint8_t *buffer, size_t size);

/* After a forced flush: GPU work whose launch never came is placed by its own start. */
void tg_cupti_record_unlaunched(void);

/* The calling thread's CUDA calls in this span were the tracer's, not the program's. */
void tg_cupti_ignore_calls(int64_t begin, int64_t end);

#endif
