/* Where CUPTI comes from. */
#ifndef TG_RUNTIME_CUPTI_SEARCH_H
#define TG_RUNTIME_CUPTI_SEARCH_H

#define TG_DRIVER_LIBRARY "libcuda.so.1"

/* A handle from dlopen, or NULL. Only for a driver that works: some versions of CUPTI crash without one. */
void *tg_open_cupti(int driver_version);

#endif
