/* The simulated programs. A healthy step of each takes about a tenth of a second. */
#ifndef TG_BENCH_PROGRAMS_H
#define TG_BENCH_PROGRAMS_H

#include "simulation.h"

#define FORWARD_GEMM "ampere_sgemm_128x64_nn"
#define BACKWARD_GEMM "ampere_sgemm_128x64_nt"

struct program_row {
    const char *name;
    void (*run_step)(struct simulation *simulation);
    int range_count;
    const char *ranges[4]; /* the host ranges that a delay can be planted in */
};

extern const struct program_row programs[PROGRAM_COUNT];

void run_farm_step(struct simulation *simulation);
void run_gpu_step(struct simulation *simulation);

#endif
