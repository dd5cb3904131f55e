#include "export/perfetto/callstacks.h"

#include <string.h>

enum table {
    FUNCTION_NAMES,
    SOURCE_PATHS,
    MAPPING_PATHS,
    BUILD_IDS,
    MAPPINGS,
    FRAMES,
    CALLSTACKS,
};

enum {
    SEQUENCE = 2,
    MAX_BUILD_ID_BYTES = 64,
};

static void write_packet(struct tg_callstacks *callstacks, Perfetto__Packet *packet)
{
    Perfetto__Timebase timebase = PERFETTO__TIMEBASE__INIT;
    Perfetto__SampleDefaults of_samples = PERFETTO__SAMPLE_DEFAULTS__INIT;
    Perfetto__Defaults defaults = PERFETTO__DEFAULTS__INIT;
    timebase.name = "sample weight (ns)";
    of_samples.timebase = &timebase;
    defaults.samples = &of_samples;
    packet->defaults = callstacks->has_begun ? NULL : &defaults;
    tg_packets_write(callstacks->packets, packet, SEQUENCE, &callstacks->has_begun);
    packet->defaults = NULL;
}

static void write_interned(struct tg_callstacks *callstacks, Perfetto__Interned *interned)
{
    Perfetto__Packet packet = PERFETTO__PACKET__INIT;
    packet.interned = interned;
    write_packet(callstacks, &packet);
}

/* Sets `id`, and returns whether it is new, in which case the caller must send what it stands for. */
static bool is_new(struct tg_callstacks *callstacks, enum table table, uint64_t key, uint64_t *id)
{
    uint64_t *entry = tg_map_add(&callstacks->ids, tg_hash_mix(table, key));
    bool fresh = *entry == 0;
    if (fresh)
        *entry = callstacks->ids.count;
    *id = *entry;
    return fresh;
}

static uint64_t bytes_id(struct tg_callstacks *callstacks, enum table table, const void *data, size_t size)
{
    Perfetto__Bytes bytes = PERFETTO__BYTES__INIT, *list = &bytes;
    if (!is_new(callstacks, table, tg_hash_bytes(0, data, size), &bytes.id))
        return bytes.id;
    bytes.bytes = (ProtobufCBinaryData){size, (uint8_t *)data};
    Perfetto__Interned interned = PERFETTO__INTERNED__INIT;
    interned.function_names = interned.source_paths = interned.mapping_paths = interned.build_ids = &list;
    interned.n_function_names = table == FUNCTION_NAMES ? 1 : 0;
    interned.n_source_paths = table == SOURCE_PATHS ? 1 : 0;
    interned.n_mapping_paths = table == MAPPING_PATHS ? 1 : 0;
    interned.n_build_ids = table == BUILD_IDS ? 1 : 0;
    write_interned(callstacks, &interned);
    return bytes.id;
}

static uint64_t text_id(struct tg_callstacks *callstacks, enum table table, const char *text)
{
    text = tg_utf8_repair(text, &callstacks->packets->text);
    return bytes_id(callstacks, table, text, strlen(text));
}

/* The trace has a build id in hexadecimal, and Perfetto takes its bytes. */
static uint64_t build_id_id(struct tg_callstacks *callstacks, const char *digits)
{
    uint8_t bytes[MAX_BUILD_ID_BYTES] = {0};
    size_t size = TG_MIN(strspn(digits, "0123456789abcdefABCDEF") / 2, sizeof bytes);
    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)strtoul((char[]){digits[2 * i], digits[2 * i + 1], '\0'}, NULL, 16);
    return bytes_id(callstacks, BUILD_IDS, bytes, size);
}

static uint64_t mapping_id(struct tg_callstacks *callstacks, const char *path, const char *build_id)
{
    /* Perfetto puts a slash before each part of a path. */
    uint64_t path_id = text_id(callstacks, MAPPING_PATHS, *path == '/' ? path + 1 : path);
    Perfetto__Mapping mapping = PERFETTO__MAPPING__INIT;
    mapping.build_id = build_id_id(callstacks, build_id);
    mapping.path = path_id;
    if (is_new(callstacks, MAPPINGS, tg_hash_mix(path_id, mapping.build_id), &mapping.id)) {
        Perfetto__Interned interned = PERFETTO__INTERNED__INIT;
        interned.n_mappings = 1;
        interned.mappings = (Perfetto__Mapping *[]){&mapping};
        write_interned(callstacks, &interned);
    }
    return mapping.id;
}

static void write_frame(struct tg_callstacks *callstacks, Perfetto__Frame *frame)
{
    Perfetto__Interned interned = PERFETTO__INTERNED__INIT;
    interned.n_frames = 1;
    interned.frames = &frame;
    write_interned(callstacks, &interned);
}

/* Python code has no module, so its file is its mapping and its line is its address. */
static uint64_t frame_of_place(struct tg_callstacks *callstacks, const struct tg_place *place)
{
    Perfetto__Frame frame = PERFETTO__FRAME__INIT;
    if (!is_new(callstacks, FRAMES, (uint64_t)place->id, &frame.id))
        return frame.id;
    const struct tg_frames *frames = callstacks->frames;
    const char *module = tg_frames_string(frames, place->module),
               *file = tg_frames_string(frames, place->file);
    char *name = tg_name_of_place(frames, place);
    frame.function = text_id(callstacks, FUNCTION_NAMES, name);
    free(name);
    frame.mapping =
        mapping_id(callstacks, *module ? module : file, tg_frames_string(frames, place->build_id));
    frame.address = *module ? (uint64_t)place->offset : place->line;
    frame.has_file = *file != '\0';
    frame.file = *file ? text_id(callstacks, SOURCE_PATHS, file) : 0;
    frame.has_line = place->line > 0;
    frame.line = place->line;
    write_frame(callstacks, &frame);
    return frame.id;
}

/* The ids of places are positive, so the states take the negative keys. */
static uint64_t frame_of_state(struct tg_callstacks *callstacks, enum tg_sample_state state)
{
    Perfetto__Frame frame = PERFETTO__FRAME__INIT;
    if (!is_new(callstacks, FRAMES, -(uint64_t)state, &frame.id))
        return frame.id;
    frame.function =
        text_id(callstacks, FUNCTION_NAMES, state == TG_BLOCKED_IN_IO ? "(blocked in I/O)" : "(blocked)");
    frame.mapping = mapping_id(callstacks, "", "");
    write_frame(callstacks, &frame);
    return frame.id;
}

/* Returns 0 if the sample has no stack. */
static uint64_t callstack_id(struct tg_callstacks *callstacks, const struct tg_sample *sample)
{
    uint64_t key = (uint64_t)sample->frame * TG_SAMPLE_STATE_COUNT + sample->state;
    const uint64_t *known = tg_map_find(&callstacks->ids, tg_hash_mix(CALLSTACKS, key));
    if (known)
        return *known;
    const struct tg_place *stack[TG_MAX_STACK_DEPTH];
    size_t depth = tg_stack_of(callstacks->frames, sample->frame, stack);
    if (depth == 0)
        return 0;

    uint64_t frames[TG_MAX_STACK_DEPTH + 1];
    Perfetto__Callstack callstack = PERFETTO__CALLSTACK__INIT;
    callstack.frames = frames;
    if (sample->state != TG_RUNNING)
        frames[callstack.n_frames++] = frame_of_state(callstacks, sample->state);
    for (size_t i = 0; i < depth; i++)
        frames[callstack.n_frames++] = frame_of_place(callstacks, stack[i]);
    is_new(callstacks, CALLSTACKS, key, &callstack.id);
    Perfetto__Interned interned = PERFETTO__INTERNED__INIT;
    interned.n_callstacks = 1;
    interned.callstacks = (Perfetto__Callstack *[]){&callstack};
    write_interned(callstacks, &interned);
    return callstack.id;
}

void tg_write_stack_sample(struct tg_callstacks *callstacks, const struct tg_sample *sample, int64_t time,
                           uint32_t pid, uint32_t tid)
{
    Perfetto__StackSample message = PERFETTO__STACK_SAMPLE__INIT;
    message.callstack = callstack_id(callstacks, sample);
    if (message.callstack == 0)
        return;
    message.pid = pid;
    message.tid = tid;
    message.weight = (uint64_t)sample->weight;
    Perfetto__Packet packet = PERFETTO__PACKET__INIT;
    packet.has_timestamp = true;
    packet.timestamp = (uint64_t)time;
    packet.sample = &message;
    write_packet(callstacks, &packet);
}

void tg_callstacks_free(struct tg_callstacks *callstacks)
{
    tg_map_free(&callstacks->ids);
}
