#include "python/columns.h"

#include <stdio.h>

uint32_t tg_columns_string(struct tg_columns *columns, const struct tg_batch *batch, int64_t id)
{
    return tg_names_add(&columns->strings, tg_batch_string(batch, id));
}

static uint32_t add_text(struct tg_columns *columns, uint32_t id)
{
    return tg_names_add(&columns->strings, tg_frames_string(&columns->frames, id));
}

static uint32_t add_place(struct tg_columns *columns, const struct tg_place *place)
{
    uint64_t *number = tg_map_add(&columns->place_of_id, (uint64_t)place->id);
    if (*number == 0) {
        char *name = tg_name_of_place(&columns->frames, place);
        struct place_row row = {place->offset, tg_names_add(&columns->strings, name), .line = place->line,
                                .owner = place->owner};
        free(name);
        row.file = add_text(columns, place->file);
        row.module = add_text(columns, place->module);
        row.build_id = add_text(columns, place->build_id);
        *number = TG_APPEND(columns->places, row) + 1;
    }
    return (uint32_t)*number - 1;
}

uint32_t tg_columns_stack(struct tg_columns *columns, uint32_t frame)
{
    if (frame == 0 || !columns->wants_stacks)
        return 0;
    uint64_t *number = tg_map_add(&columns->stack_of_frame, frame);
    if (*number != 0)
        return (uint32_t)*number;
    const struct tg_place *stack[TG_MAX_STACK_DEPTH];
    size_t depth = tg_stack_of(&columns->frames, frame, stack);
    if (depth == 0)
        return 0;
    TG_APPEND(columns->stacks, (uint32_t)depth);
    TG_APPEND(columns->stacks, add_place(columns, tg_place_of_frame(&columns->frames, frame)));
    for (size_t i = 0; i < depth; i++)
        TG_APPEND(columns->stacks, add_place(columns, stack[i]));
    *number = ++columns->stack_count;
    return columns->stack_count;
}

bool tg_columns_write_row(struct tg_columns *columns, const void *row, size_t size)
{
    columns->row_count++;
    return fwrite(row, size, 1, stdout) == 1;
}

bool tg_columns_begin_rank(struct tg_columns *columns, int rank)
{
    columns->rank = rank;
    tg_frames_free(&columns->frames);
    tg_map_free(&columns->stack_of_frame);
    tg_map_free(&columns->place_of_id);
    return !columns->wants_stacks || tg_read_frames(columns->trace, rank, &columns->frames);
}

static void write_array(const void *items, size_t item_size, size_t count)
{
    if (count > 0)
        fwrite(items, item_size, count, stdout);
}

bool tg_columns_finish(const struct tg_columns *columns)
{
    int64_t counts[] = {columns->row_count, (int64_t)columns->args.count, (int64_t)columns->places.count,
                        (int64_t)columns->stacks.count};
    write_array(columns->args.items, sizeof *columns->args.items, columns->args.count);
    write_array(columns->places.items, sizeof *columns->places.items, columns->places.count);
    write_array(columns->stacks.items, sizeof *columns->stacks.items, columns->stacks.count);
    write_array(columns->strings.text.items, 1, columns->strings.text.count);
    write_array(counts, sizeof counts, 1);
    return fflush(stdout) == 0 && !ferror(stdout);
}
