/* The output of `hang` for people. It goes from the cause to the effects: mismatches, cycles, blocked
 * operations, the ranks that they wait for, and then where every rank is, and the stacks. */
#include <inttypes.h>

#include "core/clock.h"
#include "core/duration.h"
#include "core/names.h"
#include "report/hang/dumps.h"
#include "report/hang/output.h"
#include "report/hang/stacks.h"
#include "report/hang/words.h"
#include "runtime/control/control.h"

static void print_communicator(FILE *out, const struct tg_hung_comm *comm)
{
    if (comm->group) {
        tg_print_dumped_group(out, comm->group);
        return;
    }
    fprintf(out, "communicator %016" PRIx64 " (%s", comm->id, tg_ranks_text(&comm->members).text);
    if (comm->unknown_members > 0)
        fprintf(out, " and %d unknown", comm->unknown_members);
    fputs(")", out);
}

static void print_sequence(FILE *out, const char *before, const struct tg_hung_comm *comm, int64_t sequence)
{
    if (comm && comm->group)
        fprintf(out, "%scollective_seq_id %" PRId64, before, sequence + 1);
    else
        fprintf(out, "%scollective %" PRId64, before, sequence);
}

static void print_mismatch(FILE *out, const struct tg_snapshot *snapshot, const struct tg_hung_comm *comm)
{
    print_sequence(out, "Mismatch: the ranks disagree on ", comm, comm->mismatched_sequence);
    fputs(" of ", out);
    print_communicator(out, comm);
    fputs(".\n", out);
    for (size_t i = 0; i < TG_MIN(comm->variants.count, TG_HANG_LINES); i++) {
        struct tg_collective made = comm->variants.items[i].collective;
        fprintf(out, "  %s: %s", tg_ranks_text(&comm->variants.items[i].ranks).text, tg_call_name(made.call));
        if (comm->group)
            tg_print_dumped_call(out, snapshot->dumps, comm->variants.items[i].dumped);
        if (made.bytes != TG_NONE)
            fprintf(out, ", %" PRId64 " bytes", made.bytes);
        if (made.root != TG_NONE)
            fprintf(out, ", root %d", made.root);
        fputs("\n", out);
    }
}

static void print_cycle(FILE *out, const struct tg_rank_list *cycle)
{
    fprintf(out, "Cycle: rank %d waits for ", cycle->items[0]);
    for (size_t i = 1; i < TG_MIN(cycle->count, TG_HANG_LINES); i++)
        fprintf(out, "rank %d, which waits for ", cycle->items[i]);
    if (cycle->count > TG_HANG_LINES)
        fprintf(out, "a chain of %zu more that ends at ", cycle->count - TG_HANG_LINES);
    fprintf(out, "rank %d.\n", cycle->items[0]);
}

static const char *missing_heading(const struct tg_snapshot *snapshot, const struct tg_blockage *blockage)
{
    if (blockage->inferred_call)
        return "not in torch.distributed";
    if (!blockage->communicator && blockage->peer == TG_NONE)
        return "its members are unknown; waiting for nobody";
    for (size_t i = 0; i < blockage->missing.count; i++)
        if (!snapshot->states[blockage->missing.items[i]])
            return "never came, or cannot answer";
    return "never came";
}

static bool have_all_come(const struct tg_blockage *blockage)
{
    return blockage->missing.count + blockage->frozen.count + blockage->gone.count == 0 &&
           blockage->communicator && blockage->communicator->unknown_members == 0 &&
           !blockage->is_mismatched && !blockage->may_lack_more;
}

static void print_blockage(FILE *out, const struct tg_snapshot *snapshot, const struct tg_blockage *blockage)
{
    bool is_message = tg_operation_pattern(blockage->kind) == TG_PATTERN_MESSAGE;
    if (blockage->inferred_call)
        fprintf(out, "torch.distributed's %s, inferred from the stacks", blockage->inferred_call);
    else if (blockage->dumped_call)
        tg_print_users_text(out, "", blockage->dumped_call);
    else
        fputs(blockage->call ? tg_call_name(blockage->call) : "An NCCL collective", out);
    if (blockage->peer != TG_NONE)
        fprintf(out, " %s rank %d", blockage->kind == TG_SEND ? "to" : "from", blockage->peer);
    else if (is_message)
        fputs(blockage->kind == TG_SEND && blockage->dumped_call ? " to an unknown rank" : " from any rank",
              out);
    if (blockage->tag != TG_NONE)
        fprintf(out, " with tag %d", blockage->tag);
    if (blockage->sequence != TG_NONE)
        print_sequence(out, ", ", blockage->communicator, blockage->sequence);
    else if (!is_message && blockage->communicator && !blockage->dumped_call)
        fputs(" or an earlier collective", out);
    if (blockage->communicator) {
        fputs(" on ", out);
        print_communicator(out, blockage->communicator);
    }
    fputs("\n  waiting", out);
    if (blockage->silent_for != TG_NONE)
        fprintf(out, " for %s", tg_duration(blockage->silent_for).text);
    fprintf(out, ": %s\n", tg_ranks_text(&blockage->waiting).text);
    if (blockage->frozen.count > 0)
        fprintf(out, "  came, but frozen: %s\n", tg_ranks_text(&blockage->frozen).text);
    if (snapshot->dumps)
        tg_print_dumped_absences(out, blockage, missing_heading(snapshot, blockage));
    else if (blockage->missing.count > 0)
        fprintf(out, "  %s: %s\n", missing_heading(snapshot, blockage),
                tg_ranks_text(&blockage->missing).text);
    if (!have_all_come(blockage))
        return;
    /* Only gloo matches messages by their tags, which its dumps lack. */
    const struct tg_dumped_group *group = blockage->communicator->group;
    fprintf(out, "  all have come: %sit is slow, or the network or the library has stalled\n",
            is_message && group && group->is_of_gloo ? "the tags differ, or " : "");
}

static void print_doubts(FILE *out, const struct tg_diagnosis *diagnosis)
{
    if (diagnosis->snapshot->dumps) {
        tg_print_dump_doubts(out, diagnosis);
        return;
    }
    bool is_inferred = false;
    for (size_t i = 0; i < diagnosis->blockages.count; i++)
        is_inferred = is_inferred || diagnosis->blockages.items[i].inferred_call;
    if (diagnosis->undecided.count > 0)
        fprintf(out, "The stacks do not tell who else waits: %s.\n",
                tg_ranks_text(&diagnosis->undecided).text);
    else if (is_inferred && diagnosis->culprits.count == 0)
        fputs("All ranks wait: their calls do not match, or a transfer is slow or has stalled.\n", out);
    if (diagnosis->in_passing_waits.count > 0)
        fprintf(out, "Waiting in torch.distributed, but not for unusually long: %s.\n",
                tg_ranks_text(&diagnosis->in_passing_waits).text);
}

static void print_thread(FILE *out, const struct tg_rank_state *state, const struct tg_thread_state *thread)
{
    const char *name = state->names.items + thread->first_name;
    for (uint32_t i = 0; i < thread->name_count; i++, name += strlen(name) + 1)
        tg_print_users_text(out, i ? " > " : "", name);
    if (thread->call)
        fprintf(out, "%s%s", thread->name_count ? " > " : "", tg_call_name(thread->call));
}

static void print_place(FILE *out, const struct tg_rank_state *state, const struct tg_thread_state *thread)
{
    if (thread && (thread->call || thread->name_count > 0))
        print_thread(out, state, thread);
    else
        fputs("in no range or call", out);
}

static void print_whereabouts(FILE *out, const struct tg_snapshot *snapshot, int rank)
{
    const struct tg_rank_state *state = snapshot->states[rank];
    if (snapshot->dumps)
        tg_print_dumped_whereabouts(out, snapshot->dumps, rank);
    else if (!state)
        fputs("no state: it has ended, or its node or its agent is gone or frozen", out);
    else if (state->head.job != TG_JOB_RUNNING)
        fputs("the program has exited", out);
    else
        print_place(out, state, state->threads.count > 0 ? state->threads.items : NULL);
    if (state && state->head.step != TG_NONE)
        fprintf(out, " (step %" PRId64 ")", state->head.step);
}

/* Collects lines of text, so that the ranks or threads whose lines read the same can share one. */
struct shared_lines {
    struct tg_names texts;
    TG_ARRAY(struct tg_rank_list) sharers; /* The index is a text's id. */
    char *text;
    size_t size;
};

static FILE *begin_line(struct shared_lines *lines)
{
    FILE *line = open_memstream(&lines->text, &lines->size);
    if (!line)
        tg_out_of_memory();
    return line;
}

static void end_line(struct shared_lines *lines, FILE *line, int sharer)
{
    if (fclose(line) != 0)
        tg_out_of_memory();
    uint32_t index = tg_names_add(&lines->texts, lines->text);
    if (index >= lines->sharers.count)
        TG_APPEND(lines->sharers, (struct tg_rank_list){0});
    TG_APPEND(lines->sharers.items[index], sharer);
    free(lines->text);
}

static void free_lines(struct shared_lines *lines)
{
    for (size_t i = 0; i < lines->sharers.count; i++)
        free(lines->sharers.items[i].items);
    free(lines->sharers.items);
    tg_names_free(&lines->texts);
}

static void print_threads(FILE *out, const struct tg_rank_state *state)
{
    static const char format[] = "  process %" PRId64 ", thread %" PRId64;
    struct shared_lines lines = {0};
    for (size_t i = 1; i < state->threads.count; i++) {
        FILE *line = begin_line(&lines);
        print_place(line, state, &state->threads.items[i]);
        end_line(&lines, line, (int)i);
    }
    fprintf(out, format, state->threads.items->process, state->threads.items->thread);
    fputs("\n", out);
    for (uint32_t i = 0; i < TG_MIN(lines.sharers.count, TG_HANG_LINES); i++) {
        const struct tg_thread_state *thread = &state->threads.items[*lines.sharers.items[i].items];
        fprintf(out, format, thread->process, thread->thread);
        if (lines.sharers.items[i].count > 1)
            fprintf(out, " and %zu more", lines.sharers.items[i].count - 1);
        fprintf(out, ": %s\n", tg_names_get(&lines.texts, i));
    }
    tg_print_rest(out, lines.sharers.count, "places of threads");
    free_lines(&lines);
}

static void print_culprit(FILE *out, const struct tg_diagnosis *diagnosis, int rank)
{
    const struct tg_rank_state *state = diagnosis->snapshot->states[rank];
    fprintf(out, "Rank %d", rank);
    if (diagnosis->snapshot->dumps) {
        fputs(diagnosis->freezes[rank] ? ", frozen" : "", out);
    } else if (state) {
        tg_print_users_text(out, " on ", state->head.host);
        if (diagnosis->freezes[rank])
            fputs(", frozen", out);
        else if (state->head.silent_for >= tg_hang_threshold(state))
            fprintf(out, ", silent for %s", tg_duration(state->head.silent_for).text);
        else
            fputs(", still moving", out);
    }
    fputs(": ", out);
    print_whereabouts(out, diagnosis->snapshot, rank);
    fputs("\n", out);
    if (state && state->threads.count > 0)
        print_threads(out, state);
}

static void print_all_whereabouts(FILE *out, const struct tg_snapshot *snapshot)
{
    struct shared_lines lines = {0};
    for (int rank = 0; rank < snapshot->world_size; rank++) {
        FILE *line = begin_line(&lines);
        print_whereabouts(line, snapshot, rank);
        end_line(&lines, line, rank);
    }
    fputs("\nWhere the ranks are:\n", out);
    for (uint32_t i = 0; i < TG_MIN(lines.sharers.count, TG_HANG_LINES); i++)
        fprintf(out, "  %s: %s\n", tg_ranks_text(&lines.sharers.items[i]).text,
                tg_names_get(&lines.texts, i));
    tg_print_rest(out, lines.sharers.count, "places");
    free_lines(&lines);
}

static void print_no_blockage(FILE *out, const struct tg_snapshot *snapshot, bool has_all_clear)
{
    struct tg_rank_list silent = {0};
    int64_t shortest = INT64_MAX;
    for (int rank = 0; rank < snapshot->world_size; rank++) {
        const struct tg_rank_state *state = snapshot->states[rank];
        if (state && state->head.job == TG_JOB_RUNNING &&
            state->head.silent_for >= tg_hang_threshold(state)) {
            TG_APPEND(silent, rank);
            shortest = TG_MIN(shortest, state->head.silent_for);
        }
    }
    if (snapshot->dumps)
        fputs(has_all_clear ? "No rank is stuck in an operation that the dumps record"
                            : "No stuck operation is in sight",
              out);
    else
        fputs(has_all_clear ? "No rank is stuck in an MPI or NCCL operation"
                            : "No stuck MPI or NCCL operation is in sight",
              out);
    if (silent.count > 0)
        fprintf(out, ", but no range or call has begun or ended for %s on %s", tg_duration(shortest).text,
                tg_ranks_text(&silent).text);
    fputs(".\n", out);
    free(silent.items);
}

static void print_age(FILE *out, const struct tg_snapshot *snapshot)
{
    int64_t latest = 0;
    for (int rank = 0; rank < snapshot->world_size; rank++)
        if (snapshot->states[rank] && !snapshot->answered[rank])
            latest = TG_MAX(latest, snapshot->states[rank]->head.saved_at);
    if (latest)
        fprintf(out, "\n%s did not answer, so this rests on states saved %s ago or more.\n",
                snapshot->answer_count ? "Some ranks" : "The job",
                tg_duration(TG_MAX(tg_now() + tg_clock_to_wall() - latest, 0)).text);
}

/* Returns whether any rank is frozen. */
static bool print_frozen(FILE *out, const struct tg_diagnosis *diagnosis)
{
    static const char *const causes[] = {
        [TG_FROZEN_BY_SIGNAL] = "stopped by a signal",
        [TG_FROZEN_BY_DEBUGGER] = "stopped by a debugger",
        [TG_FROZEN_BY_CGROUP] = "in a frozen cgroup",
        [TG_FROZEN_WITH_AGENT] = "no longer answering, so the agent is frozen too, or is gone",
        [TG_FROZEN_DEVICE] = "whose GPU has not started or finished a collective as its peers' have"};
    bool any = false;
    for (size_t freeze = TG_NOT_FROZEN + 1; freeze < TG_COUNT(causes); freeze++) {
        struct tg_rank_list ranks = {0};
        for (int rank = 0; rank < diagnosis->snapshot->world_size; rank++)
            if (diagnosis->freezes[rank] == freeze)
                TG_APPEND(ranks, rank);
        if (ranks.count > 0)
            fprintf(out, "Frozen: %s, %s.\n", tg_ranks_text(&ranks).text, causes[freeze]);
        any = any || ranks.count > 0;
        free(ranks.items);
    }
    return any;
}

static void print_unseen(FILE *out, const struct tg_snapshot *snapshot)
{
    for (int of_threads = 1; of_threads >= 0; of_threads--) {
        struct tg_rank_list ranks = {0};
        int64_t count = 0;
        for (int rank = 0; rank < snapshot->world_size; rank++) {
            struct tg_unseen unseen =
                snapshot->states[rank] ? snapshot->states[rank]->unseen : (struct tg_unseen){0};
            uint32_t own = of_threads ? unseen.threads : unseen.communicators;
            count += own;
            if (own > 0)
                TG_APPEND(ranks, rank);
        }
        if (count > 0)
            fprintf(out, "Not all can be seen: up to %" PRId64 " of the %s of %s are hidden.\n", count,
                    of_threads ? "threads" : "communicators", tg_ranks_text(&ranks).text);
        free(ranks.items);
    }
}

void tg_print_hang(FILE *out, const struct tg_diagnosis *diagnosis)
{
    if (diagnosis->snapshot->dumps)
        tg_print_dump_verdict(out, diagnosis);
    bool any_frozen = print_frozen(out, diagnosis);
    for (size_t i = 0, printed = 0; i < diagnosis->communicators.count && printed < TG_HANG_LINES; i++) {
        if (diagnosis->communicators.items[i]->mismatched_sequence != TG_NONE) {
            print_mismatch(out, diagnosis->snapshot, diagnosis->communicators.items[i]);
            printed++;
        }
    }
    for (size_t i = 0; i < TG_MIN(diagnosis->cycles.count, TG_HANG_LINES); i++)
        print_cycle(out, &diagnosis->cycles.items[i]);
    tg_print_rest(out, diagnosis->cycles.count, "cycles");
    for (size_t i = 0; i < TG_MIN(diagnosis->blockages.count, TG_HANG_LINES); i++)
        print_blockage(out, diagnosis->snapshot, &diagnosis->blockages.items[i]);
    tg_print_rest(out, diagnosis->blockages.count, "operations");
    if (diagnosis->blockages.count == 0)
        print_no_blockage(out, diagnosis->snapshot,
                          !any_frozen && diagnosis->undecided.count == 0 && tg_sees_all(diagnosis->snapshot));
    print_doubts(out, diagnosis);
    print_unseen(out, diagnosis->snapshot);
    fputs(diagnosis->culprits.count > 0 ? "\n" : "", out);
    for (size_t i = 0; i < TG_MIN(diagnosis->culprits.count, TG_HANG_LINES); i++)
        print_culprit(out, diagnosis, diagnosis->culprits.items[i]);
    tg_print_rest(out, diagnosis->culprits.count, "awaited ranks");
    if (diagnosis->snapshot->dumps)
        tg_print_note_on_last_stacks(out, diagnosis);
    print_all_whereabouts(out, diagnosis->snapshot);
    tg_print_stacks(out, diagnosis);
    print_age(out, diagnosis->snapshot);
}
