#include "import/chrome/flows.h"

#include "import/text.h"

static void bind(struct tg_flows *flows, const struct tg_flow_anchor *slice, enum tg_arg_type type,
                 struct tg_arrow arrow)
{
    if (!slice)
        return;
    if (!tg_open_batch_event(slice->batch, slice->number)) {
        flows->unbound++;
        return;
    }
    uint32_t key = arrow.name == TG_STRING_EMPTY
                       ? tg_names_add(&slice->batch->batch.strings, "flow")
                       : tg_record_batch_string(NULL, &flows->document->interned, arrow.name, slice->batch);
    tg_open_batch_add_arg(slice->batch, slice->number,
                          (struct tg_arg){(int64_t)arrow.id, key, (uint8_t)type});
}

const struct tg_flow_anchor *tg_flows_enclosing(struct tg_flows *flows, const struct tg_file_record *record)
{
    struct tg_thread_flows *thread = &flows->threads[record->thread];
    while (thread->open.count > 0 && TG_LAST(thread->open).end < record->start)
        thread->open.count--;
    return thread->open.count > 0 ? &TG_LAST(thread->open) : NULL;
}

void tg_flows_add_slice(struct tg_flows *flows, const struct tg_file_record *record,
                        struct tg_open_batch *batch, int64_t number)
{
    struct tg_thread_flows *thread = &flows->threads[record->thread];
    struct tg_flow_anchor slice = {batch, number, record->start + record->duration};
    while (thread->open.count > 0 && TG_LAST(thread->open).end <= slice.end)
        thread->open.count--;
    TG_APPEND(thread->open, slice);
    for (size_t i = 0; i < thread->arriving.count; i++)
        bind(flows, &slice, TG_ARG_FLOW_IN, thread->arriving.items[i]);
    thread->arriving.count = 0;
}

void tg_flows_add_flow(struct tg_flows *flows, const struct tg_file_record *record)
{
    const struct tg_flow_anchor *slice = tg_flows_enclosing(flows, record);
    const char *category = tg_record_text(record, &flows->document->interned, record->category);
    uint64_t key = tg_hash_mix(record->id, tg_text_key(category));
    const uint64_t *known = record->type == TG_RECORD_FLOW_START ? NULL : tg_map_find(&flows->in_flight, key);
    struct tg_arrow arrow = {known ? *known : 0, record->name & TG_OWN_TEXT ? TG_STRING_EMPTY : record->name};
    struct tg_event *event = slice ? tg_open_batch_event(slice->batch, slice->number) : NULL;
    if (known && record->type == TG_RECORD_FLOW_END_AT_NEXT && !(event && event->start == record->start))
        TG_APPEND(flows->threads[record->thread].arriving, arrow);
    else if (known)
        bind(flows, slice, TG_ARG_FLOW_IN, arrow);
    if (tg_is_flow_end(record->type)) {
        tg_map_remove(&flows->in_flight, key);
    } else if (slice) {
        *tg_map_add(&flows->in_flight, key) = arrow.id = ++flows->last_id;
        bind(flows, slice, TG_ARG_FLOW_OUT, arrow);
    }
}

void tg_flows_free(struct tg_flows *flows)
{
    for (size_t i = 0; i < flows->document->threads.count; i++) {
        free(flows->threads[i].open.items);
        free(flows->threads[i].arriving.items);
    }
    free(flows->threads);
    tg_map_free(&flows->in_flight);
}
