/* Finds the CUPTI library that fits the program's CUDA. The traced process and `doctor` both search with
 * this. */
#ifndef TG_RUNTIME_CUPTI_SEARCH_H
#define TG_RUNTIME_CUPTI_SEARCH_H

#define TG_DRIVER_LIBRARY "libcuda.so.1"

/* Returns a handle from dlopen, or NULL. The driver must be known to work, since some versions of CUPTI
 * crash without one. */
void *tg_open_cupti(int driver_version);

#endif
