/* The binary interface of NVTX's payload extension, through which a range carries a structure. NCCL passes
 * the arguments of its calls in this way. CUDA 12's headers do not declare the interface. */
#ifndef TG_RUNTIME_NVTX_EXTENSION_H
#define TG_RUNTIME_NVTX_EXTENSION_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* If an event has this payload type, its payload points to an array of struct tg_payload, and its field
 * `reserved0` is their number. */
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

/* These are indices of the extension's table of functions. */
enum tg_payload_function {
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
        size_t id, function_count;
        intptr_t *functions;
    } * segments;
};

/* NCCL has compatibility 0x103, and Python's nvtx 0x104. */
static inline bool tg_nvtx_extension_is_payloads(const struct tg_nvtx_extension *extension)
{
    return extension && extension->module == 2 && extension->segment_count > 0 &&
           extension->compatibility >= 0x103 && extension->compatibility <= 0x1ff;
}

#endif
