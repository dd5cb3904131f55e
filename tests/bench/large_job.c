/* Writes the trace of a made-up data-parallel job of any size, holding one batch at a time.
 *
 *     large-job RANKS STEPS TRACE
 *
 * A rank has 244 events in a step: data_load, then 22 layers, each of three operators that launch a kernel,
 * and an all-reduce. Rank 2 RANKS / 3 spends 15 ms more in data_load. */
#include <math.h>
#include <stdio.h>

#include "core/clock.h"
#include "generator/random.h"
#include "store/writer.h"

#define US TG_MICROSECOND
#define DELAY (15 * TG_MILLISECOND)
#define TRANSFER (300 * US)

enum {
    LAYERS = 22,
    OPERATORS = 3,
    STEPS_IN_A_WINDOW = 5,
    RANKS_ON_A_HOST = 8,
};

/* When the last rank enters each all-reduce of a window. */
struct window {
    int ranks, first_step, step_count;
    int64_t begin;
    int64_t last_arrival[STEPS_IN_A_WINDOW][LAYERS];
};

static int64_t with_noise(int64_t length, int rank, int step, int part)
{
    double chance = draw(tg_hash_mix((uint64_t)rank, (uint64_t)step), (uint64_t)part);
    return llround((double)length * (0.97 + 0.06 * chance));
}

static int64_t loading_time(const struct window *window, int rank, int step)
{
    return with_noise(10000 * US, rank, step, LAYERS) + (rank == 2 * window->ranks / 3 ? DELAY : 0);
}

static int64_t layer_time(int rank, int step, int layer)
{
    return with_noise(3000 * US, rank, step, layer);
}

/* Returns the window's end. */
static int64_t find_last_arrivals(struct window *window)
{
    int64_t now = window->begin;
    for (int i = 0, step = window->first_step; i < window->step_count; i++, step++) {
        for (int layer = 0; layer < LAYERS; layer++) {
            int64_t longest = 0;
            for (int rank = 0; rank < window->ranks; rank++)
                longest = TG_MAX(longest, layer_time(rank, step, layer) +
                                              (layer == 0 ? loading_time(window, rank, step) : 0));
            window->last_arrival[i][layer] = now + longest;
            now += longest + TRANSFER;
        }
    }
    return now;
}

static void add(struct tg_batch *batch, const char *name, struct tg_event event)
{
    bool on_gpu = event.kind == TG_KERNEL;
    struct tg_track track = {1, on_gpu ? 7 : 1, on_gpu ? 0 : TG_NONE, tg_names_add(&batch->strings, "")};
    event.name = tg_names_add(&batch->strings, name);
    event.track = tg_batch_add_track(batch, track);
    tg_batch_add_event(batch, event);
}

static void add_layer(struct tg_batch *batch, int step, int layer, int64_t start, int64_t length)
{
    static const char *const operators[] = {"aten::linear", "aten::gelu", "aten::layer_norm"};
    static const char *const kernels[] = {"gemm", "gelu", "layer_norm"};
    char name[16];
    snprintf(name, sizeof name, "layer%d", layer);
    add(batch, name, (struct tg_event){start, length, step, .kind = TG_RANGE});
    for (int i = 0; i < OPERATORS; i++) {
        int64_t each = length / OPERATORS, at = start + i * each + US,
                correlation = 1 + ((int64_t)step * LAYERS + layer) * OPERATORS + i;
        add(batch, operators[i], (struct tg_event){at, each / 2, step, .kind = TG_OPERATOR});
        add(batch, "cudaLaunchKernel",
            (struct tg_event){at + 20 * US, 5 * US, step, correlation, .kind = TG_RUNTIME_CALL});
        add(batch, kernels[i],
            (struct tg_event){at + 30 * US, each / 4, step, correlation, .kind = TG_KERNEL});
    }
}

static void add_steps(struct tg_batch *batch, const struct window *window, int rank)
{
    uint32_t world =
        tg_batch_add_communicator(batch, 1, TG_LIBRARY_MPI, &(struct tg_rank_range){0, 1, window->ranks}, 1);
    int64_t now = window->begin;
    for (int i = 0, step = window->first_step; i < window->step_count; i++, step++) {
        int64_t end = window->last_arrival[i][LAYERS - 1] + TRANSFER,
                loading = loading_time(window, rank, step);
        add(batch, "step", (struct tg_event){now, end - now, step, .kind = TG_RANGE});
        add(batch, "data_load", (struct tg_event){now, loading, step, .kind = TG_RANGE});
        now += loading;
        for (int layer = 0; layer < LAYERS; layer++) {
            int64_t length = layer_time(rank, step, layer), left = window->last_arrival[i][layer] + TRANSFER,
                    number = (int64_t)step * LAYERS + layer;
            add_layer(batch, step, layer, now, length);
            TG_APPEND(batch->operations, (struct tg_operation){1 << 20, number, number, world, TG_NONE,
                                                               TG_NONE, TG_ALL_REDUCE, TG_BLOCKING});
            add(batch, "MPI_Allreduce",
                (struct tg_event){now + length, left - now - length, step, .operation_count = 1,
                                  .kind = TG_MPI_CALL});
            now = left;
        }
    }
}

static bool write_batch(struct tg_writer *writer, const struct window *window, int rank, int64_t end,
                        bool last)
{
    int number = window->first_step / STEPS_IN_A_WINDOW;
    struct tg_notes notes = {0};
    struct tg_rank_note note = {rank, 1, 1};
    snprintf(note.host, sizeof note.host, "node%04d", rank / RANKS_ON_A_HOST);
    if (number == 0)
        tg_notes_add(&notes, TG_RANKS, &note);
    tg_notes_add(&notes, TG_WINDOWS,
                 &(struct tg_window_note){rank, number, window->begin, end, window->first_step,
                                          window->first_step + window->step_count - 1});
    struct tg_batch batch = {0};
    add_steps(&batch, window, rank);
    struct tg_bytes packet = {0};
    tg_packet_encode(&packet, 1, (struct tg_batch_row){rank, number, number, last}, &batch, &notes);
    bool written = tg_writer_append(writer, &packet);
    free(packet.items);
    tg_batch_free(&batch);
    tg_notes_free(&notes);
    return written;
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    int ranks = (int)strtol(argv[1], NULL, 10), steps = (int)strtol(argv[2], NULL, 10);
    struct tg_trace_header header = {.world_size = ranks,
                                     .job = 1,
                                     .continuous = 1,
                                     .command = "generated",
                                     .settings = "step-range=step\n",
                                     .step_range = "step"};
    struct tg_writer *writer = tg_writer_create(argv[3], &header, true);
    bool written = writer != NULL;
    for (struct window window = {ranks, .begin = TG_SECOND}; written && window.first_step < steps;
         window.first_step += STEPS_IN_A_WINDOW) {
        window.step_count = TG_MIN(steps - window.first_step, STEPS_IN_A_WINDOW);
        int64_t end = find_last_arrivals(&window);
        for (int rank = 0; written && rank < ranks; rank++)
            written = write_batch(writer, &window, rank, end, window.first_step + window.step_count == steps);
        written = written && tg_writer_commit(writer);
        window.begin = end;
    }
    return writer && tg_writer_close(writer) && written ? 0 : 1;
}
