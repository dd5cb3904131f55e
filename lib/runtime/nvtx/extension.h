/* The binary interface of NVTX's payload extension. CUDA 12's headers do not declare it. */
#ifndef TG_RUNTIME_NVTX_EXTENSION_H
#define TG_RUNTIME_NVTX_EXTENSION_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* As an event's payload type: the payload points to `reserved0` of struct tg_payload. */
#define TG_NVTX_STRUCTURED ((int32_t)0xDFBD0009)

struct tg_payload {
    uint64_t schema;
    size_t size;
    const void *data;
};

struct tg_payloads {
    const struct tg_payload *items;
    size_t count;
};

enum tg_payload_slot {
    TG_PAYLOAD_MARK = 2,
    TG_PAYLOAD_PUSH,
    TG_PAYLOAD_POP,
    TG_PAYLOAD_START,
    TG_PAYLOAD_END,
};

struct tg_nvtx_extension {
    uint16_t nvtx_version, size, module, compatibility;
    size_t segment_count;
    struct {
        size_t id, slot_count;
        intptr_t *slots;
    } * segments;
};

/* NCCL has compatibility 0x103, and Python's nvtx 0x104. */
static inline bool tg_nvtx_extension_is_payloads(const struct tg_nvtx_extension *extension)
{
    return extension && extension->module == 2 && extension->segment_count > 0 &&
           extension->compatibility >= 0x103 && extension->compatibility <= 0x1ff;
}

#endif
