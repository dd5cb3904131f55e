/* The demo's GPU work. It opens the driver at run time, so the demo builds and runs without CUDA. */
#ifndef TG_DEMO_GPU_H
#define TG_DEMO_GPU_H

#include <stdbool.h>

/* False if there is no usable GPU. */
bool gpu_open(int rank);

/* A memset, a short kernel and a copy back; then it sleeps for the rest of the time. */
bool gpu_work(long milliseconds);

#endif
