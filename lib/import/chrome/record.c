#include "import/chrome/record.h"

#include <string.h>

#include "import/json/numbers.h"

void tg_draft_clear(struct tg_draft *draft)
{
    *draft = (struct tg_draft){.args = draft->args, .text = draft->text};
    draft->args.count = draft->text.count = 0;
}

void tg_draft_free(struct tg_draft *draft)
{
    free(draft->args.items);
    free(draft->text.items);
}

uint32_t tg_draft_string(struct tg_draft *draft, struct tg_interned *interned, const char *text,
                         size_t length)
{
    uint32_t id = tg_interned_add(interned, text, length);
    if (id != TG_NOT_INTERNED)
        return id;
    uint32_t offset = (uint32_t)draft->text.count;
    tg_bytes_append(&draft->text, text, length);
    TG_APPEND(draft->text, '\0');
    return TG_OWN_TEXT | offset;
}

const char *tg_draft_text(const struct tg_draft *draft, const struct tg_interned *interned, uint32_t string)
{
    return string & TG_OWN_TEXT ? draft->text.items + (string & ~TG_OWN_TEXT)
                                : tg_interned_get(interned, string);
}

void tg_draft_set(struct tg_draft *draft, struct tg_arg arg)
{
    uint64_t bit = UINT64_C(1) << arg.key % 64;
    /* The search makes an event's arguments cost quadratic time, so it stops after the first 256. */
    for (size_t i = 0; draft->keys_seen & bit && i < TG_MIN(draft->args.count, 256); i++) {
        if (draft->args.items[i].key == arg.key) {
            draft->args.items[i] = arg;
            return;
        }
    }
    draft->keys_seen |= bit;
    if (draft->args.count == draft->args.capacity)
        TG_RESERVE(draft->args, draft->args.count + 1);
    draft->args.items[draft->args.count++] = arg;
}

void tg_draft_pack(const struct tg_draft *draft, struct tg_bytes *records)
{
    size_t args_size = draft->args.count * sizeof *draft->args.items, padding = -draft->text.count % 8;
    struct tg_file_record record = {.start = draft->start,
                                    .duration = draft->duration,
                                    .id = draft->id,
                                    .size =
                                        (uint32_t)(sizeof record + args_size + draft->text.count + padding),
                                    .name = draft->name,
                                    .category = draft->category,
                                    .thread = draft->thread,
                                    .arg_count = (uint32_t)draft->args.count,
                                    .type = draft->type,
                                    .flags = draft->flags};
    tg_bytes_append(records, &record, sizeof record);
    tg_bytes_append(records, draft->args.items, args_size);
    if (draft->text.count > 0) {
        tg_bytes_append(records, draft->text.items, draft->text.count);
        tg_bytes_append(records, (char[8]){0}, padding);
    }
}

void tg_draft_unpack(struct tg_draft *draft, const struct tg_file_record *record)
{
    tg_draft_clear(draft);
    *draft =
        (struct tg_draft){record->start,  record->duration, record->id,    record->name, record->category,
                          record->thread, record->type,     record->flags, draft->args,  0,
                          draft->text};
    for (uint32_t i = 0; i < record->arg_count; i++)
        tg_draft_set(draft, record->args[i]);
    const char *text = (const char *)(record->args + record->arg_count);
    tg_bytes_append(&draft->text, text, record->size - (size_t)(text - (const char *)record));
}

static uint32_t copy_string(struct tg_draft *draft, struct tg_interned *interned,
                            const struct tg_file_record *record, uint32_t string)
{
    const char *text = tg_record_text(record, interned, string);
    return string & TG_OWN_TEXT ? tg_draft_string(draft, interned, text, strlen(text)) : string;
}

void tg_draft_merge(struct tg_draft *draft, struct tg_interned *interned, const struct tg_file_record *record)
{

    for (uint32_t i = 0; i < record->arg_count; i++) {
        struct tg_arg arg = record->args[i];
        arg.key = copy_string(draft, interned, record, arg.key);
        if (tg_arg_is_string(arg.type))
            arg.value = copy_string(draft, interned, record, (uint32_t)arg.value);
        tg_draft_set(draft, arg);
    }
}

uint32_t tg_record_batch_string(const struct tg_file_record *record, const struct tg_interned *interned,
                                uint32_t string, struct tg_open_batch *open)
{
    const char *text = tg_record_text(record, interned, string);
    if (string & TG_OWN_TEXT)
        return tg_names_add(&open->batch.strings, text);
    return tg_open_batch_string(open, string, interned->offsets.count, text);
}

static const struct tg_arg *find(const struct tg_file_record *record, enum tg_known_string key)
{
    for (uint32_t i = 0; i < record->arg_count; i++)
        if (record->args[i].key == key)
            return &record->args[i];
    return NULL;
}

int64_t tg_record_integer(const struct tg_file_record *record, const struct tg_interned *interned,
                          enum tg_known_string key, int64_t otherwise)
{
    const struct tg_arg *arg = find(record, key);
    if (arg && arg->type == TG_ARG_TEXT) {
        const char *text = tg_record_text(record, interned, (uint32_t)arg->value);
        tg_scale_decimal(text, strlen(text), 0, &otherwise);
    }
    /* Libraries such as pandas turn a column of integers with gaps into reals. */
    double real = arg && arg->type == TG_ARG_REAL ? tg_bits_to_real(arg->value) : 0.5;
    if (real > -1e18 && real < 1e18 && real == (double)(int64_t)real)
        return (int64_t)real;
    return arg && arg->type == TG_ARG_INTEGER ? arg->value : otherwise;
}

const char *tg_record_string(const struct tg_file_record *record, const struct tg_interned *interned,
                             enum tg_known_string key)
{
    const struct tg_arg *arg = find(record, key);
    return arg && tg_arg_is_string(arg->type) ? tg_record_text(record, interned, (uint32_t)arg->value) : "";
}
