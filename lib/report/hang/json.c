/* The output of `hang --json`. Scripts depend on its keys. */
#include <inttypes.h>

#include "analysis/hang/stacks.h"
#include "report/hang/dumps.h"
#include "report/hang/output.h"
#include "report/hang/stacks.h"
#include "runtime/control/control.h"

static void write_ranks(struct tg_json *json, const char *key, const struct tg_rank_list *ranks)
{
    tg_json_open(json, key, '[');
    for (size_t i = 0; i < ranks->count; i++)
        tg_json_integer(json, NULL, ranks->items[i]);
    tg_json_close(json, ']');
}

static void write_call(struct tg_json *json, const char *key, unsigned call)
{
    if (*tg_call_name(call))
        tg_json_text(json, key, tg_call_name(call));
    else
        tg_json_value(json, key, "null");
}

static void write_communicator(struct tg_json *json, const struct tg_hung_comm *comm, bool with_members)
{
    if (!comm) {
        tg_json_value(json, "communicator", "null");
        return;
    }
    char id[20];
    snprintf(id, sizeof id, "%016" PRIx64, comm->id);
    tg_json_text(json, "communicator", comm->group ? comm->group->name : id);
    if (comm->group)
        tg_json_text(json, "description", comm->group->description);
    if (with_members)
        write_ranks(json, "members", &comm->members);
}

static void write_sequence(struct tg_json *json, const struct tg_hung_comm *comm, int64_t sequence)
{
    tg_json_optional(json, "sequence", sequence);
    if (comm && comm->group)
        tg_json_optional(json, "collective_seq_id", sequence == TG_NONE ? TG_NONE : sequence + 1);
}

/* Only a collective lists the members, since each of a job's thousands of receives would repeat them. */
static void write_blockage(struct tg_json *json, const struct tg_blockage *blockage)
{
    if (blockage->inferred_call)
        tg_json_text(json, "operation", blockage->inferred_call);
    else if (blockage->dumped_call)
        tg_json_text(json, "operation", blockage->dumped_call);
    else if (blockage->call == TG_NO_CALL && blockage->communicator)
        tg_json_text(json, "operation", "NCCL collective");
    else
        write_call(json, "operation", blockage->call);
    write_communicator(json, blockage->communicator,
                       tg_operation_pattern(blockage->kind) != TG_PATTERN_MESSAGE);
    write_sequence(json, blockage->communicator, blockage->sequence);
    tg_json_optional(json, "peer", blockage->peer);
    tg_json_optional(json, "tag", blockage->tag);
    tg_json_optional(json, "waited_ns", blockage->silent_for);
    write_ranks(json, "waiting_ranks", &blockage->waiting);
    write_ranks(json, "missing_ranks", &blockage->missing);
    write_ranks(json, "frozen_ranks", &blockage->frozen);
    tg_json_boolean(json, "inferred", blockage->inferred_call != NULL);
}

static void write_dumped_call(struct tg_json *json, const struct tg_dumps *dumps,
                              const struct tg_dumped_call *call)
{
    tg_json_text(json, "operation", tg_names_get(&dumps->names, call->name));
    tg_json_optional(json, "elements", call->elements);
    tg_json_text_or_null(json, "dtype",
                         call->elements == TG_NONE ? NULL : tg_names_get(&dumps->names, call->type));
}

static void write_mismatch(struct tg_json *json, const struct tg_snapshot *snapshot,
                           const struct tg_hung_comm *comm)
{
    tg_json_open(json, NULL, '{');
    write_communicator(json, comm, true);
    write_sequence(json, comm, comm->mismatched_sequence);
    tg_json_open(json, "calls", '[');
    for (size_t i = 0; i < comm->variants.count; i++) {
        const struct tg_variant *variant = &comm->variants.items[i];
        tg_json_open(json, NULL, '{');
        if (variant->dumped)
            write_dumped_call(json, snapshot->dumps, variant->dumped);
        else
            write_call(json, "operation", variant->collective.call);
        tg_json_optional(json, "root", variant->collective.root);
        tg_json_optional(json, "bytes", variant->collective.bytes);
        write_ranks(json, "ranks", &variant->ranks);
        tg_json_close(json, '}');
    }
    tg_json_close(json, ']');
    tg_json_close(json, '}');
}

static void write_whereabouts(struct tg_json *json, const struct tg_rank_state *state,
                              const struct tg_thread_state *thread)
{
    tg_json_open(json, "open", '[');
    const char *name = state->names.items + thread->first_name;
    for (uint32_t i = 0; i < thread->name_count; i++, name += strlen(name) + 1)
        tg_json_text(json, NULL, name);
    tg_json_close(json, ']');
    write_call(json, "call", thread->call);
}

static void write_unless_empty(struct tg_json *json, const char *key, const char *text)
{
    tg_json_text_or_null(json, key, text && *text ? text : NULL);
}

static void write_frame(struct tg_json *json, const struct tg_frames *frames, const struct tg_place *place)
{
    const char *module = tg_frames_string(frames, place->module);
    tg_json_open(json, NULL, '{');
    write_unless_empty(json, "function", tg_frames_string(frames, place->function));
    write_unless_empty(json, "file", tg_frames_string(frames, place->file));
    tg_json_optional(json, "line", place->line ? (int64_t)place->line : TG_NONE);
    write_unless_empty(json, "module", module);
    write_unless_empty(json, "build_id", tg_frames_string(frames, place->build_id));
    tg_json_optional(json, "offset", *module ? place->offset : TG_NONE);
    tg_json_close(json, '}');
}

static void write_stack(struct tg_json *json, const struct tg_rank_state *state, size_t index)
{
    struct tg_places places = tg_places_of_stack(state, index);
    tg_json_open(json, "stack", '[');
    for (size_t i = 0; i < places.count; i++) {
        char *name = tg_name_of_place(&state->frames, &places.items[i]);
        tg_json_text(json, NULL, name);
        free(name);
    }
    tg_json_close(json, ']');
    tg_json_open(json, "frames", '[');
    for (size_t i = 0; i < places.count; i++)
        write_frame(json, &state->frames, &places.items[i]);
    tg_json_close(json, ']');
    write_unless_empty(json, "stack_problem", tg_problem_of_stack(state, index));
}

static void write_stacks(struct tg_json *json, const struct tg_rank_state *state)
{
    write_stack(json, state, 0);
    tg_json_open(json, "other_stacks", '[');
    for (size_t i = 1; i < state->stacks.count; i++) {
        const struct tg_thread_stack *stack = &state->stacks.items[i];
        tg_json_open(json, NULL, '{');
        tg_json_integer(json, "process", stack->process);
        tg_json_integer(json, "thread", stack->thread);
        tg_json_text(json, "name", tg_frames_string(&state->frames, stack->name));
        tg_json_integer(json, "thread_count", stack->thread_count);
        tg_json_boolean(json, "running", stack->is_running);
        write_stack(json, state, i);
        tg_json_close(json, '}');
    }
    tg_json_close(json, ']');
    tg_json_integer(json, "omitted_stacks", state->stacks_head.omitted_threads);
}

static void write_dumped_whereabouts(struct tg_json *json, const struct tg_diagnosis *diagnosis, int rank)
{
    const struct tg_dumps *dumps = diagnosis->snapshot->dumps;
    const struct tg_dumped_rank *dump = &dumps->ranks.items[rank];
    tg_json_value(json, "open", "[]");
    tg_json_text_or_null(json, "call",
                         tg_is_in_shown_call(dumps, rank) ? tg_names_get(&dumps->names, dump->shown_call.name)
                                                          : NULL);
    tg_json_text_or_null(json, "doubt", tg_reason_of_doubt(diagnosis->doubts[rank]));
    if (!tg_json_open_or_null(json, "entry", dump->shown_group != NULL) || !dump->shown_group)
        return;
    tg_json_text(json, "operation", tg_names_get(&dumps->names, dump->shown_call.name));
    tg_json_text(json, "communicator", dump->shown_group->name);
    tg_json_optional(json, "collective_seq_id",
                     tg_is_dumped_message(&dump->shown_call) ? TG_NONE : dump->shown_call.sequence);
    tg_json_optional(json, "peer", dump->shown_peer);
    tg_json_close(json, '}');
}

static void write_rank(struct tg_json *json, const struct tg_diagnosis *diagnosis, int rank)
{
    const struct tg_rank_state *state = diagnosis->snapshot->states[rank];
    static const char *const freezes[] = {[TG_NOT_FROZEN] = "null",
                                          [TG_FROZEN_BY_SIGNAL] = "\"signal\"",
                                          [TG_FROZEN_BY_DEBUGGER] = "\"debugger\"",
                                          [TG_FROZEN_BY_CGROUP] = "\"cgroup\"",
                                          [TG_FROZEN_WITH_AGENT] = "\"no_answer\"",
                                          [TG_FROZEN_DEVICE] = "\"device\""};
    tg_json_new_line(json);
    tg_json_open(json, NULL, '{');
    tg_json_integer(json, "rank", state->head.rank);
    if (diagnosis->snapshot->dumps)
        write_dumped_whereabouts(json, diagnosis, rank);
    else
        write_whereabouts(json, state,
                          state->threads.count > 0 ? state->threads.items : &(struct tg_thread_state){0});
    tg_json_text(json, "host", state->head.host);
    tg_json_optional(json, "step", state->head.step);
    tg_json_optional(json, "silent_ns", state->head.silent_for);
    tg_json_optional(json, "saved_at_ns", state->head.saved_at);
    tg_json_boolean(json, "exited", state->head.job != TG_JOB_RUNNING);
    tg_json_value(json, "frozen", freezes[diagnosis->freezes[rank]]);
    tg_json_integer(json, "unseen_threads", state->unseen.threads);
    tg_json_integer(json, "unseen_communicators", state->unseen.communicators);
    tg_json_open(json, "threads", '[');
    for (size_t i = 0; i < state->threads.count; i++) {
        tg_json_open(json, NULL, '{');
        tg_json_integer(json, "process", state->threads.items[i].process);
        tg_json_integer(json, "thread", state->threads.items[i].thread);
        write_whereabouts(json, state, &state->threads.items[i]);
        tg_json_close(json, '}');
    }
    tg_json_close(json, ']');
    write_stacks(json, state);
    tg_json_close(json, '}');
}

/* The ranks that others wait for come first. */
static void write_states(struct tg_json *json, const struct tg_diagnosis *diagnosis)
{
    const struct tg_snapshot *snapshot = diagnosis->snapshot;
    tg_json_open(json, "unanswered_ranks", '[');
    for (int rank = 0; rank < snapshot->world_size; rank++)
        if (!snapshot->states[rank])
            tg_json_integer(json, NULL, rank);
    tg_json_close(json, ']');
    tg_json_open(json, "ranks", '[');
    for (int pass = 0; pass < 2; pass++)
        for (int rank = 0; rank < snapshot->world_size; rank++)
            if (snapshot->states[rank] && diagnosis->is_missing[rank] == (pass == 0))
                write_rank(json, diagnosis, rank);
    tg_json_close(json, ']');
}

void tg_write_hang(struct tg_json *json, const struct tg_diagnosis *diagnosis)
{
    static const struct tg_blockage none = {.sequence = TG_NONE, .peer = TG_NONE, .tag = TG_NONE};
    tg_json_open(json, NULL, '{');
    tg_json_boolean(json, "running", diagnosis->snapshot->answer_count > 0);
    tg_json_boolean(json, "sees_all", tg_sees_all(diagnosis->snapshot));
    write_blockage(json, diagnosis->blockages.count > 0 ? diagnosis->blockages.items : &none);
    write_ranks(json, "culprits", &diagnosis->culprits);
    write_ranks(json, "undecided_ranks", &diagnosis->undecided);
    tg_json_open(json, "mismatches", '[');
    for (size_t i = 0; i < diagnosis->communicators.count; i++)
        if (diagnosis->communicators.items[i]->mismatched_sequence != TG_NONE)
            write_mismatch(json, diagnosis->snapshot, diagnosis->communicators.items[i]);
    tg_json_close(json, ']');
    tg_json_open(json, "cycles", '[');
    for (size_t i = 0; i < diagnosis->cycles.count; i++)
        write_ranks(json, NULL, &diagnosis->cycles.items[i]);
    tg_json_close(json, ']');
    tg_json_open(json, "operations", '[');
    for (size_t i = 0; i < diagnosis->blockages.count; i++) {
        tg_json_new_line(json);
        tg_json_open(json, NULL, '{');
        write_blockage(json, &diagnosis->blockages.items[i]);
        tg_json_close(json, '}');
    }
    tg_json_close(json, ']');
    write_states(json, diagnosis);
    tg_json_close(json, '}');
}
