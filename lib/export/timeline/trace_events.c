#include "export/timeline/trace_events.h"

#include <stdio.h>

#include "core/log.h"

/* A viewer runs in a browser tab, which has about 2 GB for the text and all that it makes of it. */
#define VIEWER_LIMIT_MIB 256

/* Leaves the row's object open. */
static void begin_row(struct tg_trace_events *out, char phase, const char *name)
{
    static const char head[] = "\"ph\":\"?\",\"name\":";
    tg_json_new_line(&out->json);
    tg_json_open(&out->json, NULL, '{');
    char *copy = memcpy(tg_output_reserve(out->json.output, sizeof head), head, sizeof head);
    copy[strlen("\"ph\":\"")] = phase;
    out->json.output->used += sizeof head - 1;
    tg_json_text(&out->json, NULL, name);
    TG_JSON_KEY(&out->json, "pid");
    tg_json_integer(&out->json, NULL, out->pid);
    TG_JSON_KEY(&out->json, "tid");
    tg_json_integer(&out->json, NULL, out->tid);
}

static void write_category_and_time(struct tg_trace_events *out, const char *category, int64_t time)
{
    TG_JSON_KEY(&out->json, "cat");
    tg_json_text(&out->json, NULL, category);
    TG_JSON_KEY(&out->json, "ts");
    tg_json_microseconds(&out->json, NULL, time - out->origin);
}

static void write_fields(struct tg_json *json, const struct tg_field *fields, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const struct tg_field *field = &fields[i];
        if (field->type == TG_ARG_INTEGER)
            tg_json_integer(json, field->key, field->number);
        else if (field->type == TG_ARG_UNSIGNED)
            tg_json_unsigned(json, field->key, (uint64_t)field->number);
        else if (field->type == TG_ARG_REAL)
            tg_json_real(json, field->key, tg_bits_to_real(field->number));
        else if (field->type == TG_ARG_JSON)
            tg_json_value(json, field->key, field->text);
        else
            tg_json_text(json, field->key, field->text);
    }
}

static void write_arguments(struct tg_json *json, const struct tg_fields *fields)
{
    TG_JSON_KEY(json, "args");
    tg_json_open(json, NULL, '{');
    write_fields(json, fields->all.items, fields->all.count);
    if (fields->endpoints.count > 1) {
        tg_json_open(json, "operations", '[');
        for (size_t i = 0; i < fields->endpoints.count; i++) {
            tg_json_open(json, NULL, '{');
            write_fields(json, fields->endpoints.items[i].items, fields->endpoints.items[i].count);
            tg_json_close(json, '}');
        }
        tg_json_close(json, ']');
    }
    tg_json_close(json, '}');
}

bool tg_write_event(struct tg_trace_events *out, const struct tg_scene *scene, const char *name)
{
    static const char phases[] = {[TG_SHAPE_SLICE] = 'X', [TG_SHAPE_INSTANT] = 'i', [TG_SHAPE_SAMPLE] = 'C'};
    begin_row(out, phases[scene->shape], name);
    write_category_and_time(out, scene->fields.category, scene->item->event->start);
    if (scene->shape == TG_SHAPE_SLICE) {
        TG_JSON_KEY(&out->json, "dur");
        tg_json_microseconds(&out->json, NULL, scene->item->event->duration);
    } else if (scene->shape == TG_SHAPE_INSTANT) {
        tg_json_text(&out->json, "s", "t");
    }
    write_arguments(&out->json, &scene->fields);
    tg_json_close(&out->json, '}');

    return !out->json.output->error;
}

void tg_warn_of_size(uint64_t size, bool *has_warned)
{
    if (size <= (uint64_t)VIEWER_LIMIT_MIB << 20 || *has_warned)
        return;
    *has_warned = true;
    tg_log(
        "a JSON file of more than %d MiB, gzipped or not, can be too big for the viewer, and this one will "
        "be; export less with --ranks, --windows or --steps, or use the smaller --to perfetto",
        VIEWER_LIMIT_MIB);
}

void tg_write_arrow_end(struct tg_trace_events *out, const struct tg_arrow_end *end)
{
    begin_row(out, end->departs ? 's' : 'f', end->name);
    write_category_and_time(out, end->name, end->time);
    TG_JSON_KEY(&out->json, "id");
    tg_json_unsigned(&out->json, NULL, end->id);
    if (!end->departs)
        tg_output_text(out->json.output, ",\"bp\":\"e\"");
    tg_json_close(&out->json, '}');
}

void tg_write_title(struct tg_trace_events *out, const char *subject, const char *title, int64_t sort_index)
{
    for (int sorts = 0; sorts < 2; sorts++) {
        char name[32];
        snprintf(name, sizeof name, "%s_%s", subject, sorts ? "sort_index" : "name");
        begin_row(out, 'M', name);
        tg_json_open(&out->json, "args", '{');
        if (sorts)
            tg_json_integer(&out->json, "sort_index", sort_index);
        else
            tg_json_text(&out->json, "name", title);
        tg_json_close(&out->json, '}');
        tg_json_close(&out->json, '}');
    }
}
