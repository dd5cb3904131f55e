/* Numbers a file's strings, so that events are small and keys compare as integers. It holds a bounded number
 * of them. The words that the importer knows have fixed numbers. */
#ifndef TG_IMPORT_WORDS_H
#define TG_IMPORT_WORDS_H

#include "core/array.h"
#include "core/model.h"

/* X(enumerator, text) */
#define TG_WORDS(X) \
    X(TG_WORD_EMPTY, "") \
    X(TG_WORD_PH, "ph") \
    X(TG_WORD_NAME, "name") \
    X(TG_WORD_CAT, "cat") \
    X(TG_WORD_PID, "pid") \
    X(TG_WORD_TID, "tid") \
    X(TG_WORD_TS, "ts") \
    X(TG_WORD_DUR, "dur") \
    X(TG_WORD_ARGS, "args") \
    X(TG_WORD_ID, "id") \
    X(TG_WORD_ID2, "id2") \
    X(TG_WORD_BP, "bp") \
    X(TG_WORD_BIND_ID, "bind_id") \
    X(TG_WORD_FLOW_IN, "flow_in") \
    X(TG_WORD_FLOW_OUT, "flow_out") \
    X(TG_WORD_PROCESS_NAME, "process_name") \
    X(TG_WORD_PROCESS_LABELS, "process_labels") \
    X(TG_WORD_THREAD_NAME, "thread_name") \
    X(TG_WORD_LABELS, "labels") \
    X(TG_WORD_AC2G, "ac2g") \
    X(TG_WORD_ASYNC, "async") \
    X(TG_WORD_ASYNC_GPU, "async_gpu") \
    X(TG_WORD_ASYNC_CPU_TO_GPU, "async_cpu_to_gpu") \
    X(TG_WORD_HOST_TO_DEVICE, "HostToDevice") \
    X(TG_WORD_ASYNC_NPU, "async_npu") \
    X(TG_WORD_LAUNCH, "launch") \
    X(TG_WORD_MESSAGE, "message") \
    X(TG_WORD_DEVICE, "device") \
    X(TG_WORD_STREAM, "stream") \
    X(TG_WORD_CORRELATION, "correlation") \
    X(TG_WORD_STEP, "step") \
    X(TG_WORD_UNFINISHED, "unfinished") \
    X(TG_WORD_OPERATION, "operation") \
    X(TG_WORD_OPERATIONS, "operations") \
    X(TG_WORD_COMMUNICATOR, "communicator") \
    X(TG_WORD_MEMBERS, "members") \
    X(TG_WORD_PEER, "peer") \
    X(TG_WORD_ROOT, "root") \
    X(TG_WORD_TAG, "tag") \
    X(TG_WORD_SEQUENCE, "sequence") \
    X(TG_WORD_BYTES, "bytes") \
    X(TG_WORD_EXTERNAL_ID, "External id") \
    X(TG_WORD_RECORD_FUNCTION_ID, "Record function id") \
    X(TG_WORD_ET_ID, "et_id") \
    X(TG_WORD_ET_DEPENDS_ON, "et_depends_on") \
    X(TG_WORD_PARAM_COMMS, "record_param_comms") \
    X(TG_WORD_INPUT_DIMS, "Input Dims") \
    X(TG_WORD_INPUT_TYPE, "Input type") \
    X(TG_WORD_CONCRETE_INPUTS, "Concrete Inputs") \
    X(TG_WORD_COLLECTIVE_NAME, "Collective name") \
    X(TG_WORD_IN_ELEMENTS, "In msg nelems") \
    X(TG_WORD_OUT_ELEMENTS, "Out msg nelems") \
    X(TG_WORD_DTYPE, "dtype") \
    X(TG_WORD_GROUP_SIZE, "Group size") \
    X(TG_WORD_GROUP_NAME, "Process Group Name") \
    X(TG_WORD_GROUP_ID, "Process Group ID") \
    X(TG_WORD_GROUP_RANKS, "Process Group Ranks") \
    X(TG_WORD_RANK_START, "Global rank start") \
    X(TG_WORD_RANK_STRIDE, "Global rank stride") \
    X(TG_WORD_SOURCE_RANK, "Src Rank") \
    X(TG_WORD_DESTINATION_RANK, "Dst Rank") \
    X(TG_WORD_SEQ, "Seq") \
    X(TG_WORD_TASK_TYPE, "Task Type") \
    X(TG_WORD_CONNECTION_ID, "connection_id") \
    X(TG_WORD_COPY_SIZE, "size(B)") \
    X(TG_WORD_COUNT, "count") \
    X(TG_WORD_DATA_TYPE, "data_type") \
    X(TG_WORD_RANK_SIZE, "rank_size")

enum tg_word {
    TG_WORDS(TG_ENUMERATOR) TG_KNOWN_WORDS
};

enum {
    TG_MAX_WORDS = 1 << 16
};

#define TG_NO_WORD UINT32_MAX

/* A word of up to 16 bytes, which its first and last bytes spell out. */
struct tg_short_word {
    uint64_t head, tail;
    uint32_t length, word;
};

struct tg_words {
    struct tg_short_word recent[512];
    struct tg_bytes text;
    TG_ARRAY(uint32_t) offsets; /* and one past the last */
    uint32_t *slots;            /* by hash, each a word plus one */
};

void tg_words_start(struct tg_words *words);
void tg_words_free(struct tg_words *words);

/* TG_NO_WORD for a new one that there is no room for. */
uint32_t tg_words_add(struct tg_words *words, const char *text, size_t length);

/* The pointer lasts until the next tg_words_add. */
static inline const char *tg_words_get(const struct tg_words *words, uint32_t word)
{
    return words->text.items + words->offsets.items[word];
}

#endif
