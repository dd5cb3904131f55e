#include "import/chrome/begin_end.h"

#include "import/text.h"

/* A stack holds the open begins of one thread, or of one asynchronous id. */
struct stack {
    struct tg_bytes records;
    TG_ARRAY(size_t) offsets;
};

static uint64_t key_of(const struct tg_document *document, const struct tg_file_record *record)
{
    if (record->type == TG_RECORD_BEGIN || record->type == TG_RECORD_END)
        return record->thread;
    return tg_hash_mix(record->id,
                       tg_text_key(tg_record_text(record, &document->interned, record->category)));
}

/* With no `end`, the begin is closed as unfinished. */
static void close_top(struct tg_document *document, struct stack *stack, const struct tg_file_record *end,
                      struct tg_draft *draft)
{
    stack->records.count = stack->offsets.items[--stack->offsets.count];
    tg_draft_unpack(draft, (const struct tg_file_record *)(stack->records.items + stack->records.count));
    draft->type = draft->type == TG_RECORD_BEGIN ? TG_RECORD_SLICE : TG_RECORD_SPAN;
    draft->duration = (end ? end->start : document->last_end) - draft->start;
    if (end)
        tg_draft_merge(draft, &document->interned, end);
    else
        draft->flags = TG_EVENT_UNFINISHED;
    tg_document_add(document, draft);
}

static void free_stack(struct stack *stack)
{
    free(stack->records.items);
    free(stack->offsets.items);
    free(stack);
}

void tg_pair_begins_and_ends(struct tg_document *document)
{
    struct tg_map stacks = {0};
    struct tg_draft draft = {0};
    for (const struct tg_file_record *record; (record = tg_sorter_next(&document->begins_and_ends));) {
        uint64_t key = key_of(document, record);
        const uint64_t *found = tg_map_find(&stacks, key);
        struct stack *stack = found ? tg_map_pointer(*found) : NULL;
        if (tg_is_begin(record->type)) {
            if (!stack)
                *tg_map_add(&stacks, key) = (uintptr_t)(stack = tg_allocate(1, sizeof *stack));
            TG_APPEND(stack->offsets, stack->records.count);
            tg_bytes_append(&stack->records, record, record->size);
        } else if (!stack) {
            document->lost[TG_LOSS_NO_BEGIN]++;
        } else {
            close_top(document, stack, record, &draft);
            if (stack->offsets.count == 0) {
                free_stack(stack);
                tg_map_remove(&stacks, key);
            }
        }
    }
    for (size_t i = 0; i < stacks.capacity; i++) {
        if (!stacks.slots[i].used)
            continue;
        struct stack *stack = tg_map_pointer(stacks.slots[i].value);
        while (stack->offsets.count > 0)
            close_top(document, stack, NULL, &draft);
        free_stack(stack);
    }
    tg_map_free(&stacks);
    tg_draft_free(&draft);
}
