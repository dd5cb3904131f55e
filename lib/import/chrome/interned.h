/* Interns the strings of one file: equal strings get one id, so that records are small and keys compare as
 * integers. The strings that the importer knows have the fixed ids below.
 *
 * Unlike core/names.h, the table has a fixed limit, so that a file of unique strings cannot exhaust the
 * memory. A string that does not fit stays in its record (see TG_OWN_TEXT). The table owns copies of the
 * texts. */
#ifndef TG_IMPORT_CHROME_INTERNED_H
#define TG_IMPORT_CHROME_INTERNED_H

#include "core/array.h"
#include "core/model.h"

/* X(enumerator, text) */
#define TG_KNOWN_STRINGS(X) \
    X(TG_STRING_EMPTY, "") \
    X(TG_STRING_PH, "ph") \
    X(TG_STRING_NAME, "name") \
    X(TG_STRING_CAT, "cat") \
    X(TG_STRING_PID, "pid") \
    X(TG_STRING_TID, "tid") \
    X(TG_STRING_TS, "ts") \
    X(TG_STRING_DUR, "dur") \
    X(TG_STRING_ARGS, "args") \
    X(TG_STRING_ID, "id") \
    X(TG_STRING_ID2, "id2") \
    X(TG_STRING_BP, "bp") \
    X(TG_STRING_BIND_ID, "bind_id") \
    X(TG_STRING_FLOW_IN, "flow_in") \
    X(TG_STRING_FLOW_OUT, "flow_out") \
    X(TG_STRING_PROCESS_NAME, "process_name") \
    X(TG_STRING_PROCESS_LABELS, "process_labels") \
    X(TG_STRING_THREAD_NAME, "thread_name") \
    X(TG_STRING_LABELS, "labels") \
    X(TG_STRING_AC2G, "ac2g") \
    X(TG_STRING_ASYNC, "async") \
    X(TG_STRING_ASYNC_GPU, "async_gpu") \
    X(TG_STRING_ASYNC_CPU_TO_GPU, "async_cpu_to_gpu") \
    X(TG_STRING_HOST_TO_DEVICE, "HostToDevice") \
    X(TG_STRING_ASYNC_NPU, "async_npu") \
    X(TG_STRING_LAUNCH, "launch") \
    X(TG_STRING_MESSAGE, "message") \
    X(TG_STRING_DEVICE, "device") \
    X(TG_STRING_STREAM, "stream") \
    X(TG_STRING_CORRELATION, "correlation") \
    X(TG_STRING_STEP, "step") \
    X(TG_STRING_UNFINISHED, "unfinished") \
    X(TG_STRING_OPERATION, "operation") \
    X(TG_STRING_OPERATIONS, "operations") \
    X(TG_STRING_COMMUNICATOR, "communicator") \
    X(TG_STRING_MEMBERS, "members") \
    X(TG_STRING_PEER, "peer") \
    X(TG_STRING_ROOT, "root") \
    X(TG_STRING_TAG, "tag") \
    X(TG_STRING_SEQUENCE, "sequence") \
    X(TG_STRING_BYTES, "bytes") \
    X(TG_STRING_EXTERNAL_ID, "External id") \
    X(TG_STRING_RECORD_FUNCTION_ID, "Record function id") \
    X(TG_STRING_ET_ID, "et_id") \
    X(TG_STRING_ET_DEPENDS_ON, "et_depends_on") \
    X(TG_STRING_PARAM_COMMS, "record_param_comms") \
    X(TG_STRING_INPUT_DIMS, "Input Dims") \
    X(TG_STRING_INPUT_TYPE, "Input type") \
    X(TG_STRING_CONCRETE_INPUTS, "Concrete Inputs") \
    X(TG_STRING_COLLECTIVE_NAME, "Collective name") \
    X(TG_STRING_IN_ELEMENTS, "In msg nelems") \
    X(TG_STRING_OUT_ELEMENTS, "Out msg nelems") \
    X(TG_STRING_DTYPE, "dtype") \
    X(TG_STRING_GROUP_SIZE, "Group size") \
    X(TG_STRING_GROUP_NAME, "Process Group Name") \
    X(TG_STRING_GROUP_ID, "Process Group ID") \
    X(TG_STRING_GROUP_RANKS, "Process Group Ranks") \
    X(TG_STRING_RANK_START, "Global rank start") \
    X(TG_STRING_RANK_STRIDE, "Global rank stride") \
    X(TG_STRING_SOURCE_RANK, "Src Rank") \
    X(TG_STRING_DESTINATION_RANK, "Dst Rank") \
    X(TG_STRING_SEQ, "Seq") \
    X(TG_STRING_TASK_TYPE, "Task Type") \
    X(TG_STRING_CONNECTION_ID, "connection_id") \
    X(TG_STRING_MODEL_ID, "Model Id") \
    X(TG_STRING_ALGORITHM, "alg_type") \
    X(TG_STRING_PLANE_SOURCE, "src rank") \
    X(TG_STRING_PLANE_DESTINATION, "dst rank") \
    X(TG_STRING_ARROW_LAUNCH, TG_ARROW_LAUNCH_NAME) \
    X(TG_STRING_COPY_SIZE, "size(B)") \
    X(TG_STRING_COUNT, "count") \
    X(TG_STRING_DATA_TYPE, "data_type") \
    X(TG_STRING_RANK_SIZE, "rank_size")

enum tg_known_string {
    TG_KNOWN_STRINGS(TG_ENUMERATOR) TG_KNOWN_STRING_COUNT
};

enum {
    TG_MAX_INTERNED = 1 << 16
};

#define TG_NOT_INTERNED UINT32_MAX

/* This caches the id of a string of up to 16 bytes, which its first and last bytes identify. */
struct tg_short_string {
    uint64_t head, tail;
    uint32_t length, id;
};

struct tg_interned {
    struct tg_short_string recent[512];
    struct tg_bytes text;
    TG_ARRAY(uint32_t) offsets; /* by id, and one more for the end of the text */
    uint32_t *slots;            /* a hash table of ids plus one */
};

void tg_interned_start(struct tg_interned *interned);
void tg_interned_free(struct tg_interned *interned);

/* Returns the string's id, or TG_NOT_INTERNED if it is new and the table is full. */
uint32_t tg_interned_add(struct tg_interned *interned, const char *text, size_t length);

/* The pointer is valid until the next tg_interned_add. */
static inline const char *tg_interned_get(const struct tg_interned *interned, uint32_t id)
{
    return interned->text.items + interned->offsets.items[id];
}

#endif
