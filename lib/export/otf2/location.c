#include "export/otf2/location.h"

#include "export/otf2/file_io.h"
#include "export/otf2/messages.h"

struct tg_otf2_open_region {
    int64_t end;
    OTF2_RegionRef region;
    OTF2_GroupRef peers;
    size_t first_operation;
};

enum family {
    NO_RECORD,
    MESSAGE,
    COLLECTIVE,
    SIGNAL,
    ONE_SIDED,
    FILE_IO,
};

static enum family family_of(const struct tg_endpoint *endpoint)
{
    if (tg_is_epoch_signal(endpoint->kind, endpoint->tag))
        return SIGNAL;
    if (tg_otf2_is_on_window(endpoint))
        return ONE_SIDED;
    if (tg_is_io(endpoint->kind))
        return FILE_IO;
    if (tg_operation_class(endpoint->kind) == TG_CLASS_MESSAGE)
        return MESSAGE;
    /* Scalasca 2.5 aborts on a collective that makes or frees a handle, unless that is an RMA window. */
    return tg_operation_class(endpoint->kind) == TG_CLASS_COLLECTIVE ? COLLECTIVE : NO_RECORD;
}

static void move_to(struct tg_otf2_records *records, int64_t time)
{
    int64_t since_origin = time - records->communication->matching->trace->origin;
    records->time = (OTF2_TimeStamp)TG_MAX(since_origin, (int64_t)records->time);
}

static void start_operations(struct tg_otf2_location_writer *location, const struct tg_item *item)
{
    const struct tg_otf2_records *records = &location->records;
    const uint32_t *endpoints = tg_endpoints_of_event(records->communication->matching, item);
    for (uint32_t i = 0; i < item->event->operation_count; i++) {
        struct tg_otf2_operation operation = {
            endpoints[i], item->batch->operations.items[item->event->first_operation + i].phase, i == 0};
        TG_APPEND(location->operations, operation);
        enum family family = family_of(tg_otf2_endpoint(records, operation.endpoint));
        if (family == MESSAGE)
            tg_otf2_start_message(records, operation);
        else if (family == COLLECTIVE)
            tg_otf2_start_collective(records, operation);
        else if (family == ONE_SIDED)
            tg_otf2_start_one_sided(records, &location->transfers, operation);
        else if (family == FILE_IO)
            tg_otf2_start_io(records, operation);
    }
}

static void leave(struct tg_otf2_location_writer *location)
{
    struct tg_otf2_records *records = &location->records;
    struct tg_otf2_open_region open = location->open.items[--location->open.count];
    const struct tg_otf2_operation *signal = NULL;
    move_to(records, open.end);
    for (size_t i = open.first_operation; i < location->operations.count; i++) {
        const struct tg_otf2_operation *operation = &location->operations.items[i];
        enum family family = family_of(tg_otf2_endpoint(records, operation->endpoint));
        if (family == MESSAGE)
            tg_otf2_end_message(records, *operation);
        else if (family == COLLECTIVE)
            tg_otf2_end_collective(records, *operation);
        else if (family == ONE_SIDED)
            tg_otf2_end_one_sided(records, &location->transfers, *operation);
        else if (family == FILE_IO)
            tg_otf2_end_io(records, *operation);
        else if (family == SIGNAL)
            signal = operation;
    }
    if (signal)
        tg_otf2_end_signals(records, &location->transfers, *signal, open.peers);
    location->operations.count = open.first_operation;
    OTF2_EvtWriter_Leave(records->writer, NULL, records->time, open.region);
}

static void leave_program(struct tg_otf2_location_writer *location)
{
    if (location->is_in_program)
        OTF2_EvtWriter_Leave(location->records.writer, NULL, location->records.time, location->program);
    location->is_in_program = false;
}

void tg_otf2_write_event(struct tg_otf2_location_writer *location, const struct tg_item *item,
                         const struct tg_otf2_labels *labels)
{
    struct tg_otf2_records *records = &location->records;
    while (location->open.count > 0 && TG_LAST(location->open).end <= item->event->start)
        leave(location);
    /* Time that was not recorded, or is not selected, must not count as the program's. */
    bool is_continuous = records->communication->matching->trace->header.continuous;
    if (location->open.count == 0 && item->window > location->window + (is_continuous ? 1 : 0))
        leave_program(location);
    location->window = TG_MAX(location->window, item->window);
    move_to(records, item->event->start);
    if (location->program != OTF2_UNDEFINED_REGION && !location->is_in_program) {
        OTF2_EvtWriter_Enter(records->writer, NULL, records->time, location->program);
        location->is_in_program = true;
    }

    if (labels->is_sample) {
        OTF2_EvtWriter_Metric(records->writer, NULL, records->time, labels->number, 1,
                              &(OTF2_Type){OTF2_TYPE_DOUBLE},
                              &(OTF2_MetricValue){.floating_point = labels->value});
        return;
    }
    for (size_t i = 0; i < labels->attributes.count; i++) {
        const struct tg_otf2_attribute *attribute = &labels->attributes.items[i];
        OTF2_AttributeList_AddAttribute(location->attributes, attribute->number, attribute->type,
                                        attribute->value);
    }
    OTF2_EvtWriter_Enter(records->writer, location->attributes, records->time, labels->number);
    TG_APPEND(location->open, (struct tg_otf2_open_region){tg_event_end(item->event), labels->number,
                                                           labels->peers, location->operations.count});
    start_operations(location, item);
}

void tg_otf2_finish_location(struct tg_otf2_location_writer *location)
{
    while (location->open.count > 0)
        leave(location);
    tg_otf2_finish_transfers(&location->records, &location->transfers);
    leave_program(location);
    free(location->open.items);
    free(location->operations.items);
}
