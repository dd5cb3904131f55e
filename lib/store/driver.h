/* An HDF5 file driver for the writer. HDF5's own makes a system call for every chunk, which is most of rank
 * 0's work; this one joins chunks that follow each other. Private to lib/store. */
#ifndef TG_STORE_DRIVER_H
#define TG_STORE_DRIVER_H

#include <hdf5.h>

void tg_use_joining_driver(hid_t access);

#endif
