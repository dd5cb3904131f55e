#include "analysis/verdict/why/phases.h"

#include <string.h>

struct visitor {
    bool (*visit)(void *context, const struct tg_item *item);
    void *context;
};

bool tg_may_have_argument(const struct tg_trace *trace, const struct tg_selection *selection, int rank,
                          const char *key)
{
    struct tg_batch batch = {0};
    bool may_have = false;
    for (size_t i = 0; !may_have && i < trace->ranks[rank].batch_count; i++) {
        const struct tg_batch_row *row = &trace->ranks[rank].batches[i];
        if (row->count[TG_ARGS] == 0 || !tg_selects_batch(trace, selection, row))
            continue;
        /* A batch that cannot be read counts too, so that loading it reports the damage. */
        const struct tg_bytes *text = &batch.strings.text;
        may_have = !tg_trace_load_table(trace, row, TG_STRINGS, &batch) ||
                   (text->count > 0 && memmem(text->items, text->count, key, strlen(key) + 1));
    }
    tg_batch_free(&batch);
    return may_have;
}

const char *tg_text_argument(const struct tg_item *item, const char *key)
{
    const struct tg_arg *arg = tg_find_arg(item->batch, item->event, key, TG_ARG_TEXT);
    return arg ? tg_batch_string(item->batch, arg->value) : NULL;
}

static bool see_event(void *context, const struct tg_item *item)
{
    const struct visitor *visitor = context;
    enum tg_event_kind kind = item->event->kind;
    const char *domain = kind == TG_RANGE || kind == TG_MARK ? tg_text_argument(item, TG_KEY_DOMAIN) : NULL;
    return !domain || strcmp(domain, TG_TORCH_DOMAIN) != 0 || visitor->visit(visitor->context, item);
}

bool tg_for_each_phase(const struct tg_trace *trace, const struct tg_selection *selection, int rank,
                       bool (*visit)(void *context, const struct tg_item *item), void *context)
{
    struct tg_selection wanted = *selection;
    wanted.without_args = true;
    wanted.wanted_args.of_kinds = 1U << TG_RANGE | 1U << TG_MARK;
    return tg_for_each_event(trace, &wanted, rank, see_event, &(struct visitor){visit, context});
}
