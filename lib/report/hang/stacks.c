#include "report/hang/stacks.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "analysis/hang/stacks.h"
#include "report/hang/words.h"
#include "runtime/control/states.h"

enum {
    /* Of a run of libraries' frames, all native or all in Python, this many are shown at each end. */
    FIRST_OF_LIBRARY = 2,
    LAST_OF_LIBRARY = 4,
    /* Of the lines that remain, this many are shown at each end of the stack. */
    OUTER_LINES = 8,
    INNER_LINES = 20,
    MAX_NAME_LENGTH = 100,
    MAX_OTHER_STACKS = 3,
};

/* The ranks that have one stack. */
struct group {
    struct tg_rank_list ranks;
    bool has_culprit, is_largest;
};

/* A line shows the frame with this index, or else says that frames from there on are left out. */
struct line {
    size_t index, skipped;
};

const char *tg_problem_of_stack(const struct tg_rank_state *state, size_t index)
{
    static const char *const statuses[TG_STACKS_STATUS_COUNT] = {
        [TG_STACKS_PREDATED] = "an earlier version of tracegather saved the state",
        [TG_STACKS_OFF] = "the job's --sources lacks stacks",
        [TG_STACKS_UNWANTED] = "the state was saved for 'trigger', which takes no stacks",
        [TG_STACKS_PENDING] = "the agent had not finished taking the stacks",
        [TG_STACKS_TAKEN] = "the program has exited",
        [TG_STACKS_OF_DUMP] = "the dump has no frames"};
    if (index >= state->stacks.count)
        return statuses[state->stacks_head.status];
    const struct tg_thread_stack *stack = &state->stacks.items[index];
    if (stack->error == 0)
        return stack->depth > 0 ? NULL : "the thread is in code that cannot be unwound";
    if (stack->error == ESRCH || stack->error == ENOENT)
        return "the thread has exited";
    if (stack->error == EAGAIN)
        return "the thread was in the kernel, or waited for a core, whenever its stack was to be taken";
    return stack->is_running
               ? "the thread is running, and the system refuses perf events; see 'tracegather doctor'"
               : "the agent has no right to read the process, as ptrace would need; see 'tracegather doctor'";
}

static struct tg_places shown_places(const struct tg_rank_state *state, size_t index)
{
    return tg_cut_at_mpi_call(&state->frames, tg_places_of_stack(state, index));
}

/* Offsets differ between the instructions of one function, and paths may differ between nodes. */
static uint64_t hash_of_stack(const struct tg_rank_state *state)
{
    struct tg_places places = shown_places(state, 0);
    uint64_t hash = 0;
    for (size_t i = 0; i < places.count; i++) {
        char *name = tg_name_of_place(&state->frames, &places.items[i]);
        const char *file = basename(tg_frames_string(&state->frames, places.items[i].file));
        hash = tg_hash_bytes(tg_hash_bytes(hash, name, strlen(name) + 1), file, strlen(file) + 1);
        hash = tg_hash_mix(hash, places.items[i].line);
        free(name);
    }
    return hash;
}

static void print_frame(FILE *out, const struct tg_frames *frames, const struct tg_place *place)
{
    char *name = tg_name_of_place(frames, place);
    const char *file = tg_frames_string(frames, place->file),
               *module = tg_frames_string(frames, place->module);
    if (strlen(name) > MAX_NAME_LENGTH)
        memcpy(name + MAX_NAME_LENGTH - strlen("..."), "...", sizeof "...");
    tg_print_users_text(out, "    ", name);
    if (*file) {
        tg_print_users_text(out, " (", basename(file));
        fprintf(out, place->line ? ":%" PRIu32 ")" : ")", place->line);
    } else if (*module && *tg_frames_string(frames, place->function) && place->owner != TG_MPI_CODE) {
        tg_print_users_text(out, " (", basename(module));
        fputs(")", out);
    }
    fputs("\n", out);
    free(name);
}

/* The C library's frames before the program's first say nothing. */
static size_t first_telling(const struct tg_frames *frames, struct tg_places places)
{
    for (size_t i = 0; i < places.count; i++)
        if (tg_shows_program(frames, (struct tg_places){&places.items[i], 1}) &&
            strcmp(tg_frames_string(frames, places.items[i].function), "_start") != 0)
            return i;
    return 0;
}

static bool are_of_one_run(const struct tg_frames *frames, const struct tg_place *a, const struct tg_place *b)
{
    return a->owner != TG_OWN_CODE && b->owner != TG_OWN_CODE &&
           tg_is_python_place(frames, a) == tg_is_python_place(frames, b);
}

static size_t choose_lines(const struct tg_frames *frames, struct tg_places places,
                           struct line lines[TG_MAX_STACK_DEPTH])
{
    size_t count = 0;
    for (size_t first = first_telling(frames, places), end; first < places.count; first = end) {
        for (end = first + 1;
             end < places.count && are_of_one_run(frames, &places.items[first], &places.items[end]);)
            end++;
        size_t skipped = end - first > FIRST_OF_LIBRARY + LAST_OF_LIBRARY + 1
                             ? end - first - FIRST_OF_LIBRARY - LAST_OF_LIBRARY
                             : 0;
        for (size_t i = first; i < end; i += TG_MAX(lines[count - 1].skipped, 1))
            lines[count++] = (struct line){i, i == first + FIRST_OF_LIBRARY ? skipped : 0};
    }
    if (count <= OUTER_LINES + INNER_LINES + 1)
        return count;
    lines[OUTER_LINES].skipped = lines[count - INNER_LINES].index - lines[OUTER_LINES].index;
    memmove(lines + OUTER_LINES + 1, lines + count - INNER_LINES, INNER_LINES * sizeof *lines);
    return OUTER_LINES + 1 + INNER_LINES;
}

static void print_stack(FILE *out, const struct tg_rank_state *state, size_t index)
{
    struct line lines[TG_MAX_STACK_DEPTH];
    struct tg_places places = shown_places(state, index);
    size_t count = choose_lines(&state->frames, places, lines);
    for (size_t i = 0; i < count; i++) {
        if (lines[i].skipped > 0)
            fprintf(out, "    ... %zu frames\n", lines[i].skipped);
        else
            print_frame(out, &state->frames, &places.items[lines[i].index]);
    }
}

/* A culprit's main thread may wait for another thread, or for a data loader's worker. */
static void print_other_stacks(FILE *out, const struct tg_rank_state *state)
{
    for (size_t i = 1; i < TG_MIN(state->stacks.count, MAX_OTHER_STACKS + 1); i++) {
        const struct tg_thread_stack *stack = &state->stacks.items[i];
        fprintf(out, "  rank %d, process %" PRId64 ", thread %" PRId64, state->head.rank, stack->process,
                stack->thread);
        tg_print_users_text(out, " (", tg_frames_string(&state->frames, stack->name));
        fprintf(out, stack->thread_count > 1 ? ") and %" PRIu32 " more:\n" : "):\n", stack->thread_count - 1);
        print_stack(out, state, i);
    }
    if (state->stacks.count > MAX_OTHER_STACKS + 1)
        fprintf(out, "  ... and %zu more stacks of rank %d, which --json lists\n",
                state->stacks.count - MAX_OTHER_STACKS - 1, state->head.rank);
}

/* The culprits come first, then the crowd, and then the rarest stacks, which are the likeliest to matter. */
static int compare_groups(const void *a, const void *b)
{
    const struct group *first = a, *second = b;
    if (first->has_culprit != second->has_culprit)
        return first->has_culprit ? -1 : 1;
    if (first->is_largest != second->is_largest)
        return first->is_largest ? -1 : 1;
    return first->ranks.count != second->ranks.count ? TG_COMPARE(first->ranks.count, second->ranks.count)
                                                     : TG_COMPARE(*first->ranks.items, *second->ranks.items);
}

struct groups {
    struct group *items;
    size_t count, capacity;
};

static struct group *group_for(struct groups *groups, struct tg_map *indices, uint64_t key)
{
    uint64_t *index = tg_map_add(indices, key);
    if (*index == 0)
        *index = TG_APPEND(*groups, (struct group){0}) + 1;
    return &groups->items[*index - 1];
}

static void free_groups(struct groups *groups)
{
    for (size_t i = 0; i < groups->count; i++)
        free(groups->items[i].ranks.items);
    free(groups->items);
}

static struct groups group_by_stack(const struct tg_diagnosis *diagnosis)
{
    struct groups groups = {0};
    struct tg_map indices = {0};
    for (int rank = 0; rank < diagnosis->snapshot->world_size; rank++) {
        const struct tg_rank_state *state = diagnosis->snapshot->states[rank];
        if (!state || tg_places_of_stack(state, 0).count == 0)
            continue;
        struct group *group = group_for(&groups, &indices, hash_of_stack(state));
        TG_APPEND(group->ranks, rank);
        group->has_culprit |= diagnosis->is_missing[rank] && !diagnosis->is_waiting[rank];
    }
    tg_map_free(&indices);
    struct group *largest = groups.items;
    for (size_t i = 1; i < groups.count; i++)
        if (groups.items[i].ranks.count > largest->ranks.count)
            largest = &groups.items[i];
    if (largest)
        largest->is_largest = true;
    TG_SORT(groups, compare_groups);
    return groups;
}

static void print_problems(FILE *out, const struct tg_snapshot *snapshot)
{
    struct groups groups = {0};
    struct tg_map indices = {0};
    for (int rank = 0; rank < snapshot->world_size; rank++) {
        const struct tg_rank_state *state = snapshot->states[rank];
        const char *problem =
            state && state->head.job == TG_JOB_RUNNING ? tg_problem_of_stack(state, 0) : NULL;
        if (problem) {
            struct group *group = group_for(&groups, &indices, (uintptr_t)problem);
            TG_APPEND(group->ranks, rank);
        }
    }
    for (size_t i = 0; i < groups.count; i++) {
        const struct tg_rank_list *ranks = &groups.items[i].ranks;
        bool has_python = false;
        for (size_t k = 0; k < ranks->count; k++)
            has_python = has_python || tg_places_of_stack(snapshot->states[ranks->items[k]], 0).count > 0;
        fprintf(out, "%sNo %s for %s: %s.\n", i == 0 ? "\n" : "", has_python ? "native frames" : "stack",
                tg_ranks_text(ranks).text, tg_problem_of_stack(snapshot->states[*ranks->items], 0));
    }
    tg_map_free(&indices);
    free_groups(&groups);
}

void tg_print_stacks(FILE *out, const struct tg_diagnosis *diagnosis)
{
    struct groups groups = group_by_stack(diagnosis);
    if (groups.count > 0)
        fprintf(out, "\nStacks%s, outermost first:\n",
                diagnosis->snapshot->dumps ? " that issued those operations" : "");
    for (size_t i = 0; i < TG_MIN(groups.count, TG_HANG_LINES); i++) {
        const struct tg_rank_list *ranks = &groups.items[i].ranks;
        fprintf(out, "  %s:\n", tg_ranks_text(ranks).text);
        print_stack(out, diagnosis->snapshot->states[*ranks->items], 0);
    }
    tg_print_rest(out, groups.count, "stacks");
    free_groups(&groups);
    const struct tg_snapshot *snapshot = diagnosis->snapshot;
    int detailed = diagnosis->culprits.count > 0 ? *diagnosis->culprits.items : 0;
    if ((diagnosis->culprits.count > 0 || snapshot->world_size == 1) && snapshot->states[detailed])
        print_other_stacks(out, snapshot->states[detailed]);
    print_problems(out, snapshot);
}
