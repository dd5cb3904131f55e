/* The demo's GPU work. It opens the driver at run time, so the demo builds and runs without CUDA. */
#ifndef TG_DEMO_GPU_H
#define TG_DEMO_GPU_H

#include <stdbool.h>

/* Returns false if there is no usable GPU. */
bool gpu_open(int rank);

/* Runs a memset, a short kernel and a copy back, and then sleeps. Returns false if a call fails. */
bool gpu_work(long milliseconds);

#endif
