/* Reads the clocks of the rank's GPUs, and why they are held back. NVML numbers GPUs differently from CUDA,
 * so the traced process gives each one's PCI address. NVML is loaded only once the rank has worked on a GPU.
 */
#ifndef TG_AGENT_SAMPLING_COUNTERS_GPUS_H
#define TG_AGENT_SAMPLING_COUNTERS_GPUS_H

#include "agent/sampling/counters/nvml.h"
#include "agent/sampling/counters/rows.h"

enum {
    TG_MAX_GPUS = 64
};

/* The agent's main thread calls these two as it decodes the spools. `device` is CUDA's number. */
void tg_note_gpu_address(int64_t device, const char *pci_address);
void tg_note_gpu_work(int32_t device);

bool tg_has_gpus(void);

/* A zeroed struct has read nothing yet. It needs no closing. */
struct tg_gpus {
    struct tg_nvml nvml;
    bool has_tried, has_nvml;
    struct tg_gpu {
        void *handle;
        unsigned max_clock;
        int64_t read_at;
        struct tg_nvml_field totals[4];
    } each[TG_MAX_GPUS];
};

/* It may block for as long as the driver likes. Each GPU's readings begin where its last ones ended. */
void tg_read_gpus(struct tg_gpus *gpus, struct tg_batch *batch);

#endif
