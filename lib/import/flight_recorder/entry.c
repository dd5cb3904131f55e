#include "import/flight_recorder/entry.h"

#include <string.h>

#include "analysis/known_names.h"
#include "core/clock.h"
#include "import/text.h"

enum {
    MAX_FRAMES = 256,
};

/* The first row whose prefix fits counts. Backends and versions spell one collective in several ways. */
static const struct kind {
    const char *prefix;
    uint8_t kind;
    bool has_equal_inputs; /* All members must give the same type and number of elements. */
} kinds[] = {
    {"send", TG_SEND},
    {"recv", TG_RECEIVE},
    {"all_reduce_barrier", TG_BARRIER},
    {"barrier", TG_BARRIER},
    {"all_reduce", TG_ALL_REDUCE, true},
    {"allreduce", TG_ALL_REDUCE, true},
    {"all_gather_v", TG_ALL_GATHER},
    {"all_gather", TG_ALL_GATHER, true},
    {"allgather", TG_ALL_GATHER, true},
    {"reduce_scatter", TG_REDUCE_SCATTER, true},
    {"reduce", TG_REDUCE, true},
    {"broadcast", TG_BROADCAST, true},
    {"all_to_all", TG_ALL_TO_ALL},
    {"alltoall", TG_ALL_TO_ALL},
    {"gather", TG_GATHER},
    {"scatter", TG_SCATTER},
    {"", TG_OTHER_COLLECTIVE},
};

static const struct kind *kind_of(const char *name)
{
    const struct kind *row = kinds;
    for (name += strspn(name, "_"); *row->prefix && !tg_starts_with(name, row->prefix);)
        row++;
    return row;
}

static uint32_t add_name(struct tg_names *names, const char *text, size_t length)
{
    char name[TG_LIVE_NAME_SIZE];
    length = TG_MIN(length, sizeof name - 1);
    memcpy(name, text, length);
    name[length] = '\0';
    return tg_names_add(names, name);
}

static int64_t count_elements(struct tg_value shapes)
{
    int64_t total = 0;
    for (size_t i = 0; i < tg_value_count(shapes); i++) {
        struct tg_value shape = tg_value_at(shapes, i);
        int64_t product = 1;
        for (size_t k = 0; k < tg_value_count(shape); k++) {
            int64_t size = tg_value_number(tg_value_at(shape, k), TG_NONE);
            if (size == TG_NONE || __builtin_mul_overflow(product, size, &product))
                return TG_NONE;
        }
        total = tg_saturated_sum(total, product);
    }
    return tg_value_count(shapes) > 0 ? total : TG_NONE;
}

/* An all_gather into a list of tensors allows each member its own size. */
static bool is_uneven(struct tg_value dict)
{
    struct tg_value outputs = tg_value_get(dict, "output_sizes");
    int64_t count = (int64_t)tg_value_count(outputs),
            input = count_elements(tg_value_get(dict, "input_sizes"));
    int64_t output = count_elements(outputs);
    return count > 1 && tg_value_count(tg_value_get(dict, "input_sizes")) == 1 &&
           (output % count != 0 || output / count != input);
}

/* The name ends as in "send 0->3" or "recv 3<-0", where the second rank is the peer. */
static int peer_of(const char *name)
{
    const char *arrow = strstr(name, "->") ? strstr(name, "->") : strstr(name, "<-");
    int64_t peer;
    return arrow && tg_parse_number(arrow + 2, INT32_MAX, &peer) ? (int)peer : TG_NONE;
}

static enum tg_dumped_state state_of(struct tg_value dict, const char *full_name)
{
    const char *state = tg_value_text(tg_value_get(dict, "state"));
    if (strcmp(state, "completed") == 0)
        return TG_DUMPED_FINISHED;
    /* NCCL's backend sees each completion, so what it retires without one has timed out. */
    if (tg_value_number(tg_value_get(dict, "retired"), 0) && !tg_starts_with(full_name, "nccl:"))
        return TG_DUMPED_ENDED;
    return strcmp(state, "started") == 0 ? TG_DUMPED_STARTED : TG_DUMPED_ISSUED;
}

static int64_t number_of(struct tg_value dict, const char *key)
{
    return tg_value_number(tg_value_get(dict, key), TG_NONE);
}

static int64_t deadline_of(struct tg_value dict, int64_t issued_at)
{
    int64_t timeout = number_of(dict, "timeout_ms");
    if (issued_at == 0 || timeout <= 0 || __builtin_mul_overflow(timeout, TG_MILLISECOND, &timeout))
        return INT64_MAX;
    return tg_saturated_sum(issued_at, timeout);
}

bool tg_is_entry(struct tg_value dict)
{
    return tg_value_get(dict, "collective_seq_id").kind != TG_VALUE_NONE ||
           tg_value_get(dict, "seq_id").kind != TG_VALUE_NONE;
}

const char *tg_decode_entry(struct tg_value dict, struct tg_names *names, struct tg_entry *entry)
{
    struct tg_value group = tg_value_get(dict, "process_group");
    const char *full_name = tg_value_text(tg_value_get(dict, "profiling_name"));
    const char *name = strchr(full_name, ':') ? strchr(full_name, ':') + 1 : full_name;
    const struct kind *kind = kind_of(name);
    *entry =
        (struct tg_entry){.group = tg_value_text(group.kind == TG_VALUE_TEXT ? group : tg_value_at(group, 0)),
                          .description = tg_value_text(tg_value_at(group, 1)),
                          .record = number_of(dict, "record_id"),
                          .group_id = number_of(dict, "pg_id"),
                          .p2p_sequence = number_of(dict, "p2p_seq_id"),
                          .op_id = number_of(dict, "op_id"),
                          .call = {.sequence = number_of(dict, "collective_seq_id"),
                                   .elements = TG_NONE,
                                   .name = add_name(names, name, strcspn(name, " ")),
                                   .kind = kind->kind,
                                   .state = state_of(dict, full_name)},
                          .peer = peer_of(name),
                          .closes_batch = strcmp(name, "coalesced") == 0,
                          .is_of_gloo = tg_starts_with(full_name, "gloo:"),
                          .frames = tg_value_get(dict, "frames")};
    entry->issued_at = tg_value_number(tg_value_get(dict, "time_created_ns"), 0);
    entry->finished_at = tg_value_number(tg_value_get(dict, "time_discovered_completed_ns"), 0);
    entry->deadline = deadline_of(dict, entry->issued_at);
    /* Format 1 has one count for collectives and messages. */
    if (entry->call.sequence == TG_NONE)
        entry->call.sequence = number_of(dict, "seq_id");
    if (group.kind == TG_VALUE_NONE)
        return "an entry names no process group, as in the dumps of PyTorch 2.2 and earlier";
    if (entry->call.sequence == TG_NONE || !*name || !*tg_value_text(tg_value_get(dict, "state")))
        return "an entry lacks its sequence number, its name or its state";
    if (kind->has_equal_inputs && !is_uneven(dict)) {
        const char *type = tg_value_text(tg_value_at(tg_value_get(dict, "input_dtypes"), 0));
        entry->call.elements = count_elements(tg_value_get(dict, "input_sizes"));
        entry->call.type = add_name(names, type, strlen(type));
    }
    return NULL;
}

void tg_keep_stack(struct tg_value frames, struct tg_rank_state *state)
{
    struct tg_names *strings = &state->frames.strings;
    uint32_t empty = tg_names_add(strings, "");
    size_t depth = TG_MIN(tg_value_count(frames), MAX_FRAMES);
    /* PyTorch lists the innermost frame first. */
    for (size_t i = depth; i-- > 0;) {
        struct tg_value frame = tg_value_at(frames, i);
        const char *file = tg_value_text(tg_value_get(frame, "filename"));
        int64_t line = tg_value_number(tg_value_get(frame, "line"), 0);
        TG_APPEND(
            state->frames.places,
            (struct tg_place){.function = tg_names_add(strings, tg_value_text(tg_value_get(frame, "name"))),
                              .file = tg_names_add(strings, file),
                              .line = line <= UINT32_MAX ? (uint32_t)line : 0,
                              .module = empty,
                              .build_id = empty,
                              .owner = tg_owner_of_python_file(file)});
    }
    if (depth > 0)
        TG_APPEND(state->stacks, (struct tg_thread_stack){.thread_count = 1, .depth = (uint32_t)depth});
    state->stacks_head.status = TG_STACKS_OF_DUMP;
}
