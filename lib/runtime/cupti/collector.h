/* Switches CUPTI's activity tracing on and off with the windows, and fetches its buffers. */
#ifndef TG_RUNTIME_CUPTI_COLLECTOR_H
#define TG_RUNTIME_CUPTI_COLLECTOR_H

#include <stdbool.h>

/* After subscribing. `finished` is called once the last window is in the spool. False, with a message, if
 * CUPTI refuses. */
bool tg_collector_open(void (*finished)(void));

/* Records what CUPTI has ready. */
void tg_collector_flush(void);

/* The last flush: CUPTI is not touched again. */
void tg_collector_close(bool awaits_gpu);

#endif
