/* The layouts of CUPTI's records. They are written by offset and not through NVIDIA's structs, so that the
 * product is tested against something other than its own headers. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "cupti_parts.h"

static size_t saved_sizes[64];

long acted_version(void)
{
    const char *chosen = getenv("CUPTI_DOUBLE_VERSION");
    return chosen ? strtol(chosen, NULL, 10) : CUDA_VERSION + 1;
}

size_t record_size(CUpti_ActivityKind kind)
{
    long version = acted_version();
    if (saved_sizes[kind])
        return saved_sizes[kind];
    switch (kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
        return version >= 13010 ? 224 : version >= 13000 ? 216 : 208;
    case CUPTI_ACTIVITY_KIND_MEMCPY:
        return version >= 12080 ? 96 : 88;
    case CUPTI_ACTIVITY_KIND_MEMSET:
        return 88;
    case CUPTI_ACTIVITY_KIND_MEMCPY2:
        return 96;
    case CUPTI_ACTIVITY_KIND_SYNCHRONIZATION:
        return version >= 12080 ? 56 : 40;
    case CUPTI_ACTIVITY_KIND_CUDA_EVENT:
        return version >= 12080 ? 56 : 24;
    case CUPTI_ACTIVITY_KIND_MEMORY2:
        return version >= 12060 ? 128 : 120;
    case CUPTI_ACTIVITY_KIND_OVERHEAD:
        return version >= 12040 ? 56 : 40;
    default:
        return 40;
    }
}

/* Returns the offset of the start time. The end time follows it, except in an allocation, which has none. */
static size_t start_offset(CUpti_ActivityKind kind)
{
    return kind == CUPTI_ACTIVITY_KIND_MEMORY2    ? 32
           : kind == CUPTI_ACTIVITY_KIND_OVERHEAD ? 24
           : kind == CUPTI_ACTIVITY_KIND_DRIVER || kind == CUPTI_ACTIVITY_KIND_RUNTIME ||
                   kind == CUPTI_ACTIVITY_KIND_SYNCHRONIZATION
               ? 8
               : 16;
}

#define PUT(type, offset, value) memcpy(record + (offset), &(type){(type)(value)}, sizeof(type))

/* Writes consecutive 32-bit fields. */
#define PUT_ALL(offset, ...) \
    memcpy(record + (offset), (uint32_t[]){__VA_ARGS__}, sizeof((uint32_t[]){__VA_ARGS__}))

static void write_fields(uint8_t *record, struct activity a)
{
    uint32_t context = a.device + 1;
    switch (a.kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
        PUT(uint16_t, 6, 40);
        PUT_ALL(40, a.device, context, a.stream, 4, 3, 2, 128, 2, 1, 1000, 24);
        PUT_ALL(92, a.correlation);
        PUT(uintptr_t, 104, a.name);
        PUT(uint64_t, 144, a.node);
        PUT_ALL(156, a.graph);
        break;
    case CUPTI_ACTIVITY_KIND_MEMCPY:
    case CUPTI_ACTIVITY_KIND_MEMSET:
        PUT(uint8_t, 4, a.detail);
        PUT(uint64_t, 8, a.bytes);
        PUT_ALL(32, a.device, context, a.stream, a.correlation, 0);
        PUT(uint64_t, 64, a.node);
        PUT_ALL(72, a.graph);
        break;
    case CUPTI_ACTIVITY_KIND_MEMCPY2:
        PUT(uint64_t, 8, a.bytes);
        PUT_ALL(32, a.device, context, a.stream, a.device, context, a.peer, a.peer + 1, a.correlation);
        PUT(uint64_t, 72, a.node);
        PUT_ALL(80, a.graph);
        break;
    case CUPTI_ACTIVITY_KIND_SYNCHRONIZATION:
        PUT_ALL(4, a.detail);
        PUT_ALL(24, a.correlation, context, a.stream, a.event);
        if (record_size(a.kind) > 40)
            PUT(uint64_t, 40, a.sync_id ? a.sync_id : UINT32_MAX);
        break;
    case CUPTI_ACTIVITY_KIND_CUDA_EVENT:
        PUT_ALL(4, a.correlation, context, a.stream, a.event);
        if (record_size(a.kind) > 48)
            PUT(uint64_t, 48, a.sync_id);
        break;
    case CUPTI_ACTIVITY_KIND_MEMORY2:
        PUT_ALL(4, a.bytes ? 1 : 2, a.detail, a.correlation);
        PUT(uint64_t, 16, a.address);
        PUT(uint64_t, 24, a.bytes);
        PUT_ALL(52, a.device, context, a.stream);
        break;
    case CUPTI_ACTIVITY_KIND_OVERHEAD:
        PUT_ALL(4, a.detail, CUPTI_ACTIVITY_OBJECT_THREAD, (uint32_t)getpid(), a.thread);
        break;
    default:
        PUT_ALL(4, a.detail);
        PUT_ALL(24, (uint32_t)getpid(), a.thread, a.correlation);
    }
}

static void spoil_times(struct activity *kernel)
{
    uint64_t start = kernel->start, end = kernel->end, unix_time = UINT64_C(1700000000000000000);
    const struct {
        const char *name;
        uint64_t start, end;
    } faults[] = {{"zero-times", 0, 0},
                  {"no-end", start, 0},
                  {"backward", end, start},
                  {"wrong-clock", start + unix_time, end + unix_time},
                  {"early", start - 200000, end - 200000}};
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) {
        if (is_named(*kernel, faults[i].name)) {
            kernel->start = faults[i].start;
            kernel->end = faults[i].end;
        }
    }
}

static void compose_record(uint8_t *record, struct activity activity, bool finished)
{
    if (activity.raw) {
        memcpy(record, activity.raw, record_size(activity.kind));
        if (activity.name)
            PUT(uintptr_t, 104, activity.name);
    } else {
        /* Nothing promises that the other bytes are zero. */
        memset(record, 0xa5, record_size(activity.kind));
        PUT_ALL(0, is_named(activity, "hole") ? 0 : activity.kind);
        write_fields(record, activity);
        spoil_times(&activity);
    }
    if (activity.kind == CUPTI_ACTIVITY_KIND_OVERHEAD && record_size(activity.kind) > 48)
        PUT(uint64_t, 48, activity.address);
    if (activity.kind == CUPTI_ACTIVITY_KIND_CUDA_EVENT)
        return;
    PUT(uint64_t, start_offset(activity.kind), finished ? activity.start : 0);
    if (activity.kind != CUPTI_ACTIVITY_KIND_MEMORY2)
        PUT(uint64_t, start_offset(activity.kind) + 8, finished ? activity.end : 0);
}

/* The product may be reading the record in place. So no filler passes over its fields, its start comes before
 * its end, and the kind, which makes it visible, comes last. */
void write_record(uint8_t *record, struct activity activity, bool finished)
{
    size_t count = record_size(activity.kind) / sizeof(uint64_t);
    uint64_t words[count];
    compose_record((uint8_t *)words, activity, finished);
    for (size_t i = 1; i <= count; i++)
        ((_Atomic uint64_t *)record)[i % count] = words[i % count];
}

static void *read_sized(FILE *file, uint32_t *size)
{
    void *data = fread(size, sizeof *size, 1, file) == 1 ? calloc(*size + 1, 1) : NULL;
    double_require(!data || fread(data, 1, *size, file) == *size, "the saved records are cut short");
    return data;
}

void replay_records(const char *path, void (*give)(struct activity activity))
{
    FILE *file = path ? fopen(path, "rb") : NULL;
    uint64_t span[2] = {0};
    double_require(file && fread(span, sizeof span, 1, file) == 1, "cannot read the saved records");
    uint64_t shift = double_now() - span[0];
    usleep((useconds_t)((span[1] - span[0]) / 1000));
    uint32_t size, name_size = 0;
    for (const uint8_t *raw; (raw = read_sized(file, &size));) {
        struct activity activity = {.raw = raw, .name = read_sized(file, &name_size)};
        memcpy(&activity.kind, raw, sizeof activity.kind);
        if (activity.kind != CUPTI_ACTIVITY_KIND_CUDA_EVENT)
            memcpy(&activity.start, raw + start_offset(activity.kind), sizeof activity.start);
        if (activity.kind != CUPTI_ACTIVITY_KIND_MEMORY2 && activity.kind != CUPTI_ACTIVITY_KIND_CUDA_EVENT)
            memcpy(&activity.end, raw + start_offset(activity.kind) + 8, sizeof activity.end);
        activity.start += activity.start ? shift : 0;
        activity.end += activity.end ? shift : 0;
        activity.name = activity.kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL ? activity.name : NULL;
        saved_sizes[activity.kind] = size;
        give(activity);
    }
    fclose(file);
}
