#include "import/execution_trace/execution_trace.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "import/json/numbers.h"
#include "import/report.h"
#include "import/text.h"

struct tensors {
    int64_t *items;
    size_t count, capacity;
};

/* The nodes that wrote one tensor form a chain, from the latest back. */
struct write {
    int64_t node;
    size_t earlier_plus_one;
};

struct reader {
    struct tg_execution_trace *trace;
    struct tg_scanner scanner;
    struct tg_bytes text;
    struct tensors inputs, outputs;
    TG_ARRAY(struct write) writes;
    struct tg_map last_write; /* by tensor, an index plus one */
};

/* A tensor is a list of five numbers, which begin with its id and its storage's, and then a device. Lists of
 * tensors nest. */
static void read_tensor_list(struct reader *reader, struct tensors *tensors)
{
    struct tg_scanner *scanner = &reader->scanner;
    bool by_storage = reader->trace->follows_storages;
    int64_t id = 0, numbers = 0;
    for (int outside = scanner->depth - 1; scanner->depth > outside && scanner->state == TG_SCAN_VALID;) {
        enum tg_token token = tg_scan_item(scanner) ? tg_scan_value(scanner) : TG_TOKEN_NONE;
        if (token == TG_TOKEN_NUMBER && numbers == (by_storage ? 1 : 0) &&
            !tg_scale_decimal(scanner->text, scanner->length, 0, &id))
            id = 0;
        /* An undefined tensor has no device, and a storage of 0 is none. */
        if (token == TG_TOKEN_STRING && numbers == 5 && scanner->length > 0 && scanner->depth > outside + 1 &&
            (id != 0 || !by_storage))
            TG_APPEND(*tensors, id);
        if (token == TG_TOKEN_OBJECT)
            tg_scan_skip(scanner, token);
        numbers = token == TG_TOKEN_ARRAY ? 0 : token == TG_TOKEN_NUMBER ? numbers + 1 : 6;
    }
}

/* Before schema 1.0.2 the list of values stood alone. Since then it is the key "values" of an object. */
static void read_tensors(struct reader *reader, struct tensors *tensors)
{
    struct tg_scanner *scanner = &reader->scanner;
    enum tg_token token = tg_scan_value(scanner);
    if (token == TG_TOKEN_ARRAY)
        read_tensor_list(reader, tensors);
    while (token == TG_TOKEN_OBJECT && tg_scan_key(scanner)) {
        if (!tg_scanned(scanner, "values"))
            tg_scan_skip(scanner, tg_scan_value(scanner));
        else if (tg_scan_enter(scanner, TG_TOKEN_ARRAY))
            read_tensor_list(reader, tensors);
    }
}

static void read_attributes(struct reader *reader, int64_t *record_function)
{
    struct tg_scanner *scanner = &reader->scanner;
    while (tg_scan_item(scanner)) {
        int64_t value = 0;
        bool is_wanted = false;
        for (bool is_object = tg_scan_enter(scanner, TG_TOKEN_OBJECT); is_object && tg_scan_key(scanner);) {
            if (tg_scanned(scanner, "name"))
                is_wanted = strcmp(tg_scan_text(scanner, &reader->text), "rf_id") == 0;
            else if (tg_scanned(scanner, "value"))
                tg_scan_integer(scanner, &value);
            else
                tg_scan_skip(scanner, tg_scan_value(scanner));
        }
        *record_function = is_wanted ? value : *record_function;
    }
}

/* Nodes are written as they end and numbered as they start. So a writer with a higher id ran within this
 * node, and the operators around it have written nothing yet. */
static void link_node(struct reader *reader, struct tg_execution_node *node)
{
    struct tg_execution_trace *trace = reader->trace;
    node->first_source = trace->sources.count;
    for (size_t i = 0; i < reader->inputs.count; i++) {
        const uint64_t *last = tg_map_find(&reader->last_write, (uint64_t)reader->inputs.items[i]);
        size_t write = last ? *last : 0;
        while (write && reader->writes.items[write - 1].node >= node->id)
            write = reader->writes.items[write - 1].earlier_plus_one;
        if (write)
            TG_APPEND(trace->sources, reader->writes.items[write - 1].node);
    }
    node->source_count = trace->sources.count - node->first_source;
    if (node->source_count > 1)
        tg_sort(trace->sources.items + node->first_source, node->source_count, sizeof(int64_t),
                tg_compare_int64);
    for (size_t i = 0; i < reader->outputs.count; i++) {
        uint64_t *last = tg_map_add(&reader->last_write, (uint64_t)reader->outputs.items[i]);
        *last = TG_APPEND(reader->writes, (struct write){node->id, *last}) + 1;
    }
}

static void read_node(struct reader *reader)
{
    struct tg_scanner *scanner = &reader->scanner;
    struct tg_execution_node node = {0};
    int64_t record_function = 0;
    reader->inputs.count = reader->outputs.count = 0;
    while (tg_scan_key(scanner)) {
        if (tg_scanned(scanner, "id"))
            tg_scan_integer(scanner, &node.id);
        else if (tg_scanned(scanner, "rf_id"))
            tg_scan_integer(scanner, &record_function);
        else if (tg_scanned(scanner, "name"))
            node.name = tg_text_key(tg_scan_text(scanner, &reader->text));
        else if (tg_scanned(scanner, "inputs"))
            read_tensors(reader, &reader->inputs);
        else if (tg_scanned(scanner, "outputs"))
            read_tensors(reader, &reader->outputs);
        else if (!tg_scanned(scanner, "attrs"))
            tg_scan_skip(scanner, tg_scan_value(scanner));
        else if (tg_scan_enter(scanner, TG_TOKEN_ARRAY))
            read_attributes(reader, &record_function);
    }
    if (scanner->state != TG_SCAN_VALID || record_function <= 0 || node.id < 0)
        return;
    link_node(reader, &node);
    *tg_map_add(&reader->trace->by_record_function, (uint64_t)record_function) =
        TG_APPEND(reader->trace->nodes, node);
}

bool tg_execution_trace_read(struct tg_execution_trace *trace, const char *path)
{
    struct reader reader = {trace};
    struct tg_scanner *scanner = &reader.scanner;
    if (!tg_scanner_open(scanner, path)) {
        tg_report(path, "cannot be read: %s", strerror(errno));
        return false;
    }
    scanner->options = trace->options;
    for (bool is_object = tg_scan_enter(scanner, TG_TOKEN_OBJECT); is_object && tg_scan_key(scanner);) {
        if (!tg_scanned(scanner, "nodes"))
            tg_scan_skip(scanner, tg_scan_value(scanner));
        else if (tg_scan_enter(scanner, TG_TOKEN_ARRAY))
            while (tg_scan_item(scanner))
                if (tg_scan_enter(scanner, TG_TOKEN_OBJECT))
                    read_node(&reader);
    }
    bool valid = tg_report_scan(path, scanner);
    tg_scanner_close(scanner);
    free(reader.text.items);
    free(reader.inputs.items);
    free(reader.outputs.items);
    free(reader.writes.items);
    tg_map_free(&reader.last_write);
    return valid;
}

void tg_execution_trace_free(struct tg_execution_trace *trace)
{
    free(trace->nodes.items);
    free(trace->sources.items);
    tg_map_free(&trace->by_record_function);
}

int64_t tg_execution_trace_find(const struct tg_execution_trace *trace, int64_t record_function,
                                const char *name, struct tg_bytes *sources)
{
    const uint64_t *index = tg_map_find(&trace->by_record_function, (uint64_t)record_function);
    const struct tg_execution_node *node = index ? &trace->nodes.items[*index] : NULL;
    if (!node || node->name != tg_text_key(name))
        return TG_NONE;
    sources->count = 0;
    TG_APPEND(*sources, '[');
    for (size_t i = 0; i < node->source_count; i++) {
        const int64_t *source = &trace->sources.items[node->first_source + i];
        char id[24];
        if (i == 0 || *source != source[-1])
            tg_bytes_append(sources, id,
                            (size_t)snprintf(id, sizeof id, "%s%" PRId64, i ? "," : "", *source));
    }
    tg_bytes_append(sources, "]", sizeof "]");
    return node->id;
}

/* An execution trace is an object with a schema and nodes. The search ends at a list of events, which would
 * take long to skip. */
static bool recognises(struct tg_import_probe *probe)
{
    struct tg_scanner scanner;
    if (!tg_scanner_open(&scanner, probe->file->path))
        return false;
    bool is_object = tg_scan_value(&scanner) == TG_TOKEN_OBJECT, has_schema = false, has_nodes = false;
    while (is_object && tg_scan_key(&scanner) && !tg_scanned(&scanner, "traceEvents")) {
        has_schema = has_schema || tg_scanned(&scanner, "schema");
        has_nodes = has_nodes || tg_scanned(&scanner, "nodes");
        if (has_schema && has_nodes)
            break;
        if (tg_scanned(&scanner, "pid"))
            tg_scan_integer(&scanner, &probe->file->process);
        else
            tg_scan_skip(&scanner, tg_scan_value(&scanner));
    }
    tg_scanner_close(&scanner);
    return has_schema && has_nodes;
}

const struct tg_import_format tg_execution_trace_format = {
    .name = "execution_trace",
    .endings = {".json"},
    .recognises = recognises,
    .note_if_unused = "no trace has the operators of this execution trace",
    .note_if_alone = "an execution trace has no times, and needs the profiler's trace beside it"};
