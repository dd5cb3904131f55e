#include "agent/watchdog/stacks.h"

#include <errno.h>
#include <string.h>

#include "agent/stacks/capture.h"
#include "agent/stacks/frames.h"
#include "analysis/hang/stacks.h"
#include "analysis/hang/state_file.h"
#include "core/clock.h"

/* The stacks after the first get this much time, apart from their naming, and this much of the state. */
#define TIME_FOR_OTHERS TG_SECOND
#define ROOM_FOR_STACKS (TG_LARGEST_STATE / 32)

enum {
    /* On a crowded node, a thread that could run may get no core during a capture. */
    ATTEMPTS_FOR_FIRST = 20,
    ATTEMPTS_FOR_OTHERS = 6,
    MAX_THREADS = 256,
};

struct taken_stack {
    struct tg_thread_stack saved;
    struct tg_task task;
    struct tg_stack stack;
};

struct taking {
    pid_t main_process;
    int64_t deadline;
    TG_ARRAY(struct taken_stack) stacks;
    struct tg_map visited, by_spots; /* The first has threads, and the second indices plus one. */
    uint32_t omitted;

    /* The code of one process at a time is open. */
    pid_t process;
    struct tg_address_space *space;
    struct tg_python *python;
};

/* The process is 0 to open none. */
static void open_process(struct taking *taking, pid_t process)
{
    if (process == taking->process)
        return;
    if (taking->space)
        tg_address_space_close(taking->space);
    if (taking->python)
        tg_python_close(taking->python);
    taking->process = process;
    taking->space = process ? tg_address_space_open(process) : NULL;
    taking->python = process ? tg_python_open(process) : NULL;
}

static void take(struct taking *taking, pid_t process, pid_t thread)
{
    bool is_first = taking->stacks.count == 0;
    if ((*tg_map_add(&taking->visited, (uint64_t)thread))++)
        return;
    if (!is_first && (taking->visited.count > MAX_THREADS || tg_now() > taking->deadline)) {
        taking->omitted++;
        return;
    }
    struct taken_stack taken = {{process, thread, 1, .is_in_main_process = process == taking->main_process}};
    open_process(taking, process);
    for (int attempts = is_first ? ATTEMPTS_FOR_FIRST : ATTEMPTS_FOR_OTHERS; attempts > 0; attempts--) {
        tg_stack_now(process, thread, taking->space, taking->python, &taken.stack);
        taken.saved.error = errno;
        if (errno != EAGAIN)
            break;
    }
    taken.task = tg_task_of(process, thread);
    taken.saved.is_running = taken.task.state == 'R';
    if (is_first) {
        taking->deadline = tg_now() + TIME_FOR_OTHERS;
        TG_APPEND(taking->stacks, taken);
    } else if (taken.stack.depth > 0) {
        uint64_t *index =
            tg_map_add(&taking->by_spots, tg_hash_bytes(taken.saved.is_in_main_process, taken.stack.spots,
                                                        taken.stack.depth * sizeof *taken.stack.spots));
        if (*index)
            taking->stacks.items[*index - 1].saved.thread_count++;
        else
            *index = TG_APPEND(taking->stacks, taken) + 1;
    } else if (taken.saved.error == EAGAIN) {
        taking->omitted++;
    }
}

/* The newest threads come first, since large pools are mostly made at the start. */
static void take_process(struct taking *taking, pid_t process)
{
    struct tg_thread_ids threads = tg_list_threads(process);
    for (size_t i = threads.count; i-- > 0;)
        take(taking, process, threads.items[i]);
    free(threads.items);
}

/* A wrapper of ours stands for its MPI call, so it stays, in place of the library's own entry point. */
static void add_place(struct tg_frames *frames, struct tg_thread_stack *saved, struct tg_spot_name name)
{
    bool is_mpi_call = tg_is_mpi_function(name.function);
    if (name.owner == TG_TRACER_CODE && is_mpi_call)
        name = (struct tg_spot_name){name.function, "",          name.module,
                                     name.build_id, name.offset, .owner = TG_MPI_CODE};
    const char *caller = saved->depth > 0 ? tg_frames_string(frames, TG_LAST(frames->places).function) : "";
    bool repeats_call = is_mpi_call && name.owner == TG_MPI_CODE &&
                        (strcmp(name.function, caller) == 0 || strcmp(name.function + 1, caller) == 0);
    if (name.owner == TG_TRACER_CODE || repeats_call || saved->depth == TG_MAX_STACK_DEPTH)
        return;
    struct tg_place place = {.offset = (int64_t)name.offset, .line = name.line, .owner = name.owner};
    place.function = tg_names_add(&frames->strings, name.function);
    place.file = tg_names_add(&frames->strings, name.file);
    place.module = tg_names_add(&frames->strings, name.module);
    place.build_id = tg_names_add(&frames->strings, name.build_id);
    TG_APPEND(frames->places, place);
    saved->depth++;
}

static void add_stack(struct tg_rank_state *state, const struct taken_stack *taken)
{
    struct tg_frames *frames = &state->frames;
    struct tg_thread_stack saved = taken->saved;
    if (frames->places.count * sizeof(struct tg_place) + frames->strings.text.count > ROOM_FOR_STACKS) {
        state->stacks_head.omitted_threads += saved.thread_count;
        return;
    }
    saved.name = tg_names_add(&frames->strings, taken->task.name);
    saved.first_place = (uint32_t)frames->places.count;
    for (size_t i = taken->stack.depth; i-- > 0;) {
        struct tg_spot_name names[TG_MAX_INLINED];
        for (size_t k = tg_name_spot(taken->stack.spots[i], names); k-- > 0;)
            add_place(frames, &saved, names[k]);
    }
    size_t index = TG_APPEND(state->stacks, saved);
    struct tg_places places = tg_places_of_stack(state, index);
    if (index > 0 && !tg_shows_program(frames, places) && !tg_distributed_call(frames, places)) {
        state->stacks.count--;
        frames->places.count = saved.first_place;
    }
}

static void take_all(struct taking *taking, const struct tg_control *control,
                     const struct tg_rank_state *state)
{
    const struct tg_thread_state *threads = state->threads.items;
    if (state->threads.count > 0 && threads->call)
        take(taking, (pid_t)threads->process, (pid_t)threads->thread);
    take(taking, taking->main_process, taking->main_process);
    if (state->threads.count > 0)
        take(taking, (pid_t)threads->process, (pid_t)threads->thread);
    take_process(taking, taking->main_process);
    struct tg_tasks processes = tg_processes_of_rank(control);
    for (size_t i = 0; i < processes.count; i++)
        take(taking, processes.items[i].id, processes.items[i].id);
    for (size_t i = 0; i < processes.count; i++)
        take_process(taking, processes.items[i].id);
    free(processes.items);
    open_process(taking, 0);
}

/* PyTorch polls while it awaits its peers at the start, so the thread never sleeps for long. But a program
 * gets there only once, and so it has waited since the first stack that showed it there. */
static void time_joining(struct tg_main_thread *main_thread, struct tg_rank_state *state, int64_t now)
{
    const char *call = tg_distributed_call(&state->frames, tg_places_of_stack(state, 0));
    bool is_joining = call && strcmp(call, "init_process_group") == 0;
    if (!is_joining || !main_thread->joining_since)
        main_thread->joining_since = is_joining ? now : 0;
    if (is_joining)
        state->stacks_head.asleep_for =
            TG_MAX(state->stacks_head.asleep_for, now - main_thread->joining_since);
}

void tg_take_stacks(struct tg_main_thread *main_thread, const struct tg_control *control,
                    struct tg_rank_state *state)
{
    main_thread->search_at = 0;
    tg_main_thread_look(main_thread, control, tg_now());
    struct taking taking = {main_thread->process};
    if (main_thread->process)
        take_all(&taking, control, state);
    /* The sleep counts only if it has lasted while the stacks were taken. */
    int64_t now = tg_now();
    tg_main_thread_look(main_thread, control, now);
    state->stacks_head =
        (struct tg_stacks_head){main_thread->asleep_since ? now - main_thread->asleep_since : 0,
                                tg_usual_sleep(main_thread), TG_STACKS_TAKEN, taking.omitted};
    for (size_t i = 0; i < taking.stacks.count; i++)
        add_stack(state, &taking.stacks.items[i]);
    time_joining(main_thread, state, now);
    free(taking.stacks.items);
    tg_map_free(&taking.visited);
    tg_map_free(&taking.by_spots);
}
