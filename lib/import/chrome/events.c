#include "import/chrome/events.h"

#include <string.h>

#include "import/chrome/hccl.h"
#include "import/chrome/kineto.h"
#include "import/json/numbers.h"

/* A pid or tid that is a text gets a number from here on, above those that Linux gives. */
#define FIRST_NAMED_ID (1 << 30)

/* Programs write an event's keys in the same order again and again. So each key predicts the next, which is
 * then recognised by comparing bytes, with no parsing and no hashing. */
enum {
    PREDICTION_ROWS = 128,
    PREDICTIONS = 3,
};

struct predicted_key {
    struct tg_key_spelling spelling;
    uint32_t id;
};

struct reader {
    struct tg_document *document;
    struct tg_scanner *scanner;
    struct tg_draft draft;
    struct tg_bytes copy;
    uint32_t last_thread, last_category;
    uint32_t last_key;
    struct predicted_key predictions[PREDICTION_ROWS]
                                    [PREDICTIONS]; /* by the previous key, the latest first */
};

/* These are the fields of an event that its record does not keep as they are. */
struct fields {
    int64_t pid, tid;
    uint64_t bind_id;
    uint32_t tid_name;
    char phase;
    bool has_start, has_duration, encloses, flows_in, flows_out, id_is_local;
};

static uint32_t keep_text(struct reader *reader)
{
    return tg_draft_string(&reader->draft, &reader->document->interned, reader->scanner->text,
                           reader->scanner->length);
}

static bool read_new_key(struct reader *reader, struct predicted_key *predictions, uint32_t *key)
{
    struct tg_key_spelling spelling;
    if (!tg_scan_and_spell_key(reader->scanner, &spelling))
        return false;
    reader->last_key = *key = keep_text(reader);
    if (spelling.length > 0 && !(*key & TG_OWN_TEXT)) {
        memmove(predictions + 1, predictions, (PREDICTIONS - 1) * sizeof *predictions);
        predictions[0] = (struct predicted_key){spelling, *key};
    }
    return true;
}

static inline bool read_key(struct reader *reader, uint32_t *key)
{
    struct predicted_key *predictions = reader->predictions[reader->last_key % PREDICTION_ROWS];
    for (int i = 0; i < PREDICTIONS; i++) {
        if (tg_scan_spelled_key(reader->scanner, &predictions[i].spelling)) {
            reader->last_key = *key = predictions[i].id;
            return true;
        }
    }
    return read_new_key(reader, predictions, key);
}

/* Reads a whole value. The scanner's text for a list or an object is then its JSON. */
static enum tg_token read_whole(struct reader *reader)
{
    enum tg_token token = tg_scan_value(reader->scanner);
    if (token == TG_TOKEN_OBJECT || token == TG_TOKEN_ARRAY)
        tg_scan_copy(reader->scanner, token, &reader->copy);
    return token;
}

static uint32_t read_string(struct reader *reader)
{
    return read_whole(reader) == TG_TOKEN_LITERAL && tg_scanned(reader->scanner, "null") ? TG_STRING_EMPTY
                                                                                         : keep_text(reader);
}

static bool read_time(struct reader *reader, int64_t *time)
{
    enum tg_token token = read_whole(reader);
    if (token == TG_TOKEN_NONE)
        return false;
    if (tg_scale_decimal(reader->scanner->text, reader->scanner->length, 3, time))
        return true;
    if (token == TG_TOKEN_WORD)
        tg_scan_fail(reader->scanner, "a time is not a number");
    return false;
}

static int64_t read_pid_or_tid(struct reader *reader, uint32_t *name)
{
    struct tg_scanner *scanner = reader->scanner;
    int64_t id;
    read_whole(reader);
    if (tg_scale_decimal(scanner->text, scanner->length, 0, &id))
        return id;
    if (name)
        *name = keep_text(reader);
    return FIRST_NAMED_ID + (int64_t)(tg_hash_bytes(0, scanner->text, scanner->length) % FIRST_NAMED_ID);
}

static uint64_t read_id(struct reader *reader)
{
    read_whole(reader);
    return tg_hash_bytes(0, reader->scanner->text, reader->scanner->length);
}

static bool read_truth(struct reader *reader, const char *truth)
{
    read_whole(reader);
    return tg_scanned(reader->scanner, truth);
}

static void read_args(struct reader *reader)
{
    struct tg_scanner *scanner = reader->scanner;
    struct tg_draft *draft = &reader->draft;
    for (uint32_t key; read_key(reader, &key);) {
        struct tg_arg arg = {.key = key};
        enum tg_token token = read_whole(reader);
        if (token == TG_TOKEN_NUMBER || token == TG_TOKEN_NOT_FINITE) {
            tg_number_to_arg(scanner->text, scanner->length, &arg);
        } else {
            arg.type = token == TG_TOKEN_STRING || token == TG_TOKEN_WORD ? TG_ARG_TEXT : TG_ARG_JSON;
            arg.value = keep_text(reader);
        }
        tg_draft_set(draft, arg);
        if (draft->text.count + draft->args.count * sizeof arg > 4 * (size_t)TG_MAX_VALUE_SIZE)
            tg_scan_fail(scanner, "an event is larger than the limit of 64 MiB");
    }
}

static void read_field(struct reader *reader, uint32_t key, struct fields *fields)
{
    struct tg_draft *draft = &reader->draft;
    struct tg_scanner *scanner = reader->scanner;
    switch (key) {
    case TG_STRING_PH:
        fields->phase =
            (char)(read_whole(reader) == TG_TOKEN_STRING && scanner->length == 1 ? *scanner->text : 0);
        break;
    case TG_STRING_NAME:
        draft->name = read_string(reader);
        break;
    case TG_STRING_CAT:
        draft->category = read_string(reader);
        break;
    case TG_STRING_PID:
        fields->pid = read_pid_or_tid(reader, NULL);
        break;
    case TG_STRING_TID:
        fields->tid = read_pid_or_tid(reader, fields->tid_name ? NULL : &fields->tid_name);
        break;
    case TG_STRING_TS:
        fields->has_start = read_time(reader, &draft->start);
        break;
    case TG_STRING_DUR:
        fields->has_duration = read_time(reader, &draft->duration);
        break;
    case TG_STRING_ARGS:
        if (tg_scan_enter(scanner, TG_TOKEN_OBJECT))
            read_args(reader);
        break;
    case TG_STRING_ID:
    case TG_STRING_ID2:
        draft->id = read_id(reader);
        fields->id_is_local = key == TG_STRING_ID2 && memmem(scanner->text, scanner->length, "\"local\"", 7);
        break;
    case TG_STRING_BP:
        fields->encloses = read_truth(reader, "e");
        break;
    case TG_STRING_BIND_ID:
        fields->bind_id = read_id(reader);
        break;
    case TG_STRING_FLOW_IN:
        fields->flows_in = read_truth(reader, "true");
        break;
    case TG_STRING_FLOW_OUT:
        fields->flows_out = read_truth(reader, "true");
        break;
    default:
        tg_scan_skip(scanner, tg_scan_value(scanner));
    }
    if (draft->text.count > 4 * (size_t)TG_MAX_VALUE_SIZE)
        tg_scan_fail(scanner, "an event is larger than the limit of 64 MiB");
}

static const char *text_of(const struct reader *reader, uint32_t string)
{
    return tg_draft_text(&reader->draft, &reader->document->interned, string);
}

static uint32_t find_thread(struct reader *reader, const struct fields *fields)
{
    struct tg_document *document = reader->document;
    const struct tg_file_thread *threads = document->threads.items;
    if (threads && threads[reader->last_thread].tid == fields->tid &&
        threads[reader->last_thread].pid == fields->pid)
        return reader->last_thread;
    uint64_t *index_plus_one = tg_map_add(&document->thread_index, tg_thread_key(fields->pid, fields->tid));
    if (*index_plus_one == 0) {
        uint32_t name = tg_names_add(&document->names, text_of(reader, fields->tid_name));
        *index_plus_one =
            TG_APPEND(document->threads, (struct tg_file_thread){fields->pid, fields->tid, name}) + 1;
    }
    return reader->last_thread = (uint32_t)*index_plus_one - 1;
}

static void take_metadata(struct reader *reader, const struct fields *fields)
{
    struct tg_document *document = reader->document;
    const struct tg_draft *draft = &reader->draft;
    for (size_t i = 0; i < draft->args.count; i++) {
        const struct tg_arg *arg = &draft->args.items[i];
        if (arg->type != TG_ARG_TEXT || (arg->key != TG_STRING_NAME && arg->key != TG_STRING_LABELS))
            continue;
        uint32_t name = tg_names_add(&document->names, text_of(reader, (uint32_t)arg->value));
        if (draft->name == TG_STRING_THREAD_NAME)
            document->threads.items[draft->thread].name = name;
        else if (draft->name == TG_STRING_PROCESS_NAME)
            *tg_map_add(&document->process_names, (uint64_t)fields->pid) = name;
        else if (draft->name == TG_STRING_PROCESS_LABELS)
            *tg_map_add(&document->process_labels, (uint64_t)fields->pid) = name;
    }
}

/* The sorter puts the longer record of one instant first. These negative durations so put a flow after the
 * slices of its instant, and its start before its end. */
static void add_flow(struct reader *reader, enum tg_record_type type)
{
    static const int64_t durations[] = {[TG_RECORD_FLOW_START] = -1,
                                        [TG_RECORD_FLOW_STEP] = -2,
                                        [TG_RECORD_FLOW_END] = -3,
                                        [TG_RECORD_FLOW_END_AT_NEXT] = -4};
    reader->draft.type = (uint8_t)type;
    reader->draft.duration = durations[type];
    /* An arrow that ends at an NPU's task says when the task was launched, so it must be read first. */
    if (tg_is_flow_end(type) && (reader->draft.category == TG_STRING_ASYNC_NPU ||
                                 reader->draft.category == TG_STRING_HOST_TO_DEVICE)) {
        reader->draft.type = TG_RECORD_FLOW_END_AT_NEXT;
        reader->draft.duration = INT64_MAX;
    }
    reader->draft.args.count = 0;
    tg_document_add(reader->document, &reader->draft);
}

/* The arrows of launches and messages are left out, because correlation ids and operations imply them. */
static bool is_implied_flow(const struct reader *reader)
{
    uint32_t category = reader->draft.category;
    return category == TG_STRING_AC2G || category == TG_STRING_ASYNC_GPU ||
           category == TG_STRING_ASYNC_CPU_TO_GPU ||
           (category == TG_STRING_ASYNC && reader->draft.name == TG_STRING_LAUNCH) ||
           (reader->document->is_export && (category == TG_STRING_LAUNCH || category == TG_STRING_MESSAGE));
}

/* Returns a tg_record_type, or TG_NONE for a phase that is not imported. */
static int type_of(const struct fields *fields)
{
    static const struct {
        char phase;
        enum tg_record_type type;
    } types[] = {{'X', TG_RECORD_SLICE},      {'f', TG_RECORD_FLOW_END},  {'s', TG_RECORD_FLOW_START},
                 {'i', TG_RECORD_MARK},       {'B', TG_RECORD_BEGIN},     {'E', TG_RECORD_END},
                 {'C', TG_RECORD_COUNTER},    {'t', TG_RECORD_FLOW_STEP}, {'b', TG_RECORD_SPAN_BEGIN},
                 {'S', TG_RECORD_SPAN_BEGIN}, {'e', TG_RECORD_SPAN_END},  {'F', TG_RECORD_SPAN_END},
                 {'I', TG_RECORD_MARK},       {'n', TG_RECORD_MARK},      {'R', TG_RECORD_MARK},
                 {'T', TG_RECORD_MARK},       {'p', TG_RECORD_MARK}};
    if (fields->phase == 'f' && !fields->encloses)
        return TG_RECORD_FLOW_END_AT_NEXT;
    for (size_t i = 0; i < TG_COUNT(types); i++)
        if (types[i].phase == fields->phase)
            return (int)types[i].type;
    return TG_NONE;
}

static void add_timed(struct reader *reader, const struct fields *fields)
{
    struct tg_document *document = reader->document;
    struct tg_draft *draft = &reader->draft;
    if (draft->start > 0)
        document->first_positive = TG_MIN(document->first_positive, draft->start);
    document->last_end = TG_MAX(document->last_end, draft->start + draft->duration);
    if (tg_is_begin(draft->type) || tg_is_end(draft->type)) {
        tg_draft_pack(draft, tg_sorter_add(&document->begins_and_ends, 0, draft->start, draft->duration));
        return;
    }
    tg_document_add(document, draft);
    if (draft->category == TG_STRING_EMPTY && draft->type == TG_RECORD_SLICE)
        tg_hccl_survey(document, draft);
    if (!document->has_launch && draft->category != reader->last_category &&
        tg_is_launch_category(text_of(reader, draft->category))) {
        document->has_launch = true;
        document->host_process = fields->pid;
    }
    reader->last_category = draft->category;
    /* A slice can carry a flow itself, which becomes a record of its own. */
    draft->id = fields->bind_id;
    draft->category = draft->name = TG_STRING_EMPTY;
    if (fields->flows_in || fields->flows_out)
        add_flow(reader, !fields->flows_in   ? TG_RECORD_FLOW_START
                         : fields->flows_out ? TG_RECORD_FLOW_STEP
                                             : TG_RECORD_FLOW_END);
}

static void take_event(struct reader *reader, const struct fields *fields)
{
    struct tg_draft *draft = &reader->draft;
    int type = type_of(fields);
    bool is_flow = type != TG_NONE && tg_is_flow(type);
    if (is_flow && (!fields->has_start || is_implied_flow(reader)))
        return;
    draft->thread = find_thread(reader, fields);
    draft->type = (uint8_t)type;
    draft->duration = type == TG_RECORD_SLICE ? draft->duration : 0;
    draft->id = fields->id_is_local ? tg_hash_mix(draft->id, (uint64_t)fields->pid) : draft->id;
    if (fields->phase == 'M')
        take_metadata(reader, fields);
    else if (type == TG_NONE)
        reader->document->lost[TG_LOSS_PHASE]++;
    else if (is_flow)
        add_flow(reader, type);
    else if (!fields->has_start || (type == TG_RECORD_SLICE && !fields->has_duration))
        reader->document->lost[TG_LOSS_NO_TIME]++;
    else if (draft->duration < 0)
        reader->document->lost[TG_LOSS_BACKWARDS]++;
    else
        add_timed(reader, fields);
}

void tg_read_events(struct tg_document *document, struct tg_scanner *scanner)
{
    struct reader reader = {document, scanner};
    while (tg_scan_item(scanner)) {
        if (tg_scan_value(scanner) != TG_TOKEN_OBJECT) {
            tg_scan_fail(scanner, "an event is not an object");
            break;
        }
        struct fields fields = {0};
        bool is_empty = true;
        tg_draft_clear(&reader.draft);
        reader.last_key = TG_STRING_EMPTY;
        for (uint32_t key; read_key(&reader, &key); is_empty = false)
            read_field(&reader, key, &fields);
        /* Some writers end the list with {}, so that every event can be followed by a comma. */
        if (scanner->state == TG_SCAN_VALID && !is_empty)
            take_event(&reader, &fields);
    }
    tg_draft_free(&reader.draft);
    free(reader.copy.items);
}
