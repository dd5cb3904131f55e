/* CUDA's source of events, which the driver starts when it loads this library. */
#ifndef TG_RUNTIME_CUPTI_CUPTI_H
#define TG_RUNTIME_CUPTI_CUPTI_H

/* For a session that begins after the program has initialised CUDA; otherwise it does nothing. NULL in a
 * build without CUPTI. */
void tg_cupti_start_late(void) __attribute__((weak));

#endif
