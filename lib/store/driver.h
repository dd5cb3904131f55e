/* An HDF5 file driver for the writer. HDF5's own driver makes a system call for every chunk, and this one
 * makes one for all chunks that follow each other. tests/bench/measure_own_code.py measures the gain. Private
 * to lib/store. */
#ifndef TG_STORE_DRIVER_H
#define TG_STORE_DRIVER_H

#include <hdf5.h>

void tg_use_coalescing_driver(hid_t access);

#endif
