/* The output of `hang` for people. It goes from the cause to the effects: mismatches, cycles, blocked
 * operations, the ranks that they wait for, and then where every rank is. */
#include <inttypes.h>

#include "core/clock.h"
#include "core/duration.h"
#include "core/names.h"
#include "report/hang/output.h"
#include "runtime/control/control.h"

enum {
    MAX_LINES = 8 /* The limit applies to each kind of line. */
};

struct tg_ranks_text tg_ranks_text(const struct tg_rank_list *ranks)
{
    struct tg_ranks_text result;
    char list[100];
    snprintf(result.text, sizeof result.text, "rank%s %s", ranks->count == 1 ? "" : "s",
             tg_list_format(list, sizeof list, ranks->items, ranks->count));
    return result;
}

/* Names from the program may hold control characters, which must not reach the terminal. */
static void print_users_text(FILE *out, const char *before, const char *text)
{
    struct tg_bytes storage = {0};
    fprintf(out, "%s%s", before, tg_text_for_terminal(text, &storage));
    free(storage.items);
}

static void print_rest(FILE *out, size_t count, const char *what)
{
    if (count > MAX_LINES)
        fprintf(out, "... and %zu more %s, which --json lists\n", count - MAX_LINES, what);
}

static void print_communicator(FILE *out, const struct tg_hung_comm *comm)
{
    fprintf(out, "communicator %016" PRIx64 " (%s", comm->id, tg_ranks_text(&comm->members).text);
    if (comm->unknown_members > 0)
        fprintf(out, " and %d unknown", comm->unknown_members);
    fputs(")", out);
}

static void print_mismatch(FILE *out, const struct tg_hung_comm *comm)
{
    fprintf(out, "Mismatch: the ranks disagree on collective %" PRId64 " of ", comm->mismatched_sequence);
    print_communicator(out, comm);
    fputs(".\n", out);
    for (size_t i = 0; i < TG_MIN(comm->variants.count, MAX_LINES); i++) {
        struct tg_collective made = comm->variants.items[i].collective;
        fprintf(out, "  %s: %s", tg_ranks_text(&comm->variants.items[i].ranks).text, tg_call_name(made.call));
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
    for (size_t i = 1; i < TG_MIN(cycle->count, MAX_LINES); i++)
        fprintf(out, "rank %d, which waits for ", cycle->items[i]);
    if (cycle->count > MAX_LINES)
        fprintf(out, "a chain of %zu more that ends at ", cycle->count - MAX_LINES);
    fprintf(out, "rank %d.\n", cycle->items[0]);
}

static void print_blockage(FILE *out, const struct tg_blockage *blockage)
{
    bool is_message = tg_operation_pattern(blockage->kind) == TG_PATTERN_MESSAGE;
    fputs(blockage->call ? tg_call_name(blockage->call) : "An NCCL collective", out);
    if (blockage->peer != TG_NONE)
        fprintf(out, " %s rank %d", blockage->kind == TG_SEND ? "to" : "from", blockage->peer);
    else if (is_message)
        fputs(" from any rank", out);
    if (blockage->tag != TG_NONE)
        fprintf(out, " with tag %d", blockage->tag);
    if (blockage->sequence != TG_NONE)
        fprintf(out, ", collective %" PRId64, blockage->sequence);
    else if (!is_message && blockage->communicator)
        fputs(" or an earlier collective", out);
    if (blockage->communicator) {
        fputs(" on ", out);
        print_communicator(out, blockage->communicator);
    }
    fprintf(out, "\n  waiting for %s: %s\n", tg_duration(blockage->silent_for).text,
            tg_ranks_text(&blockage->waiting).text);
    if (blockage->missing.count > 0)
        fprintf(out, "  %s: %s\n",
                blockage->communicator || blockage->peer != TG_NONE
                    ? "never came"
                    : "its members are unknown; waiting for nobody",
                tg_ranks_text(&blockage->missing).text);
    else if (blockage->communicator && !blockage->is_mismatched &&
             blockage->communicator->unknown_members == 0)
        fputs("  all have come: it is slow, or the network or the library has stalled\n", out);
}

static void print_thread(FILE *out, const struct tg_rank_state *state, const struct tg_thread_state *thread)
{
    const char *name = state->names.items + thread->first_name;
    for (uint32_t i = 0; i < thread->name_count; i++, name += strlen(name) + 1)
        print_users_text(out, i ? " > " : "", name);
    if (thread->call)
        fprintf(out, "%s%s", thread->name_count ? " > " : "", tg_call_name(thread->call));
}

static void print_whereabouts(FILE *out, const struct tg_rank_state *state)
{
    if (!state)
        fputs("no state: it has ended, or its node or its agent is gone", out);
    else if (state->head.job != TG_JOB_RUNNING)
        fputs("the program has exited", out);
    else if (state->threads.count == 0)
        fputs("in no range or call", out);
    else
        print_thread(out, state, state->threads.items);
    if (state && state->head.step != TG_NONE)
        fprintf(out, " (step %" PRId64 ")", state->head.step);
}

static void print_culprit(FILE *out, int rank, const struct tg_rank_state *state)
{
    fprintf(out, "Rank %d", rank);
    if (state) {
        print_users_text(out, " on ", state->head.host);
        if (state->head.silent_for >= tg_hang_threshold(state))
            fprintf(out, ", silent for %s", tg_duration(state->head.silent_for).text);
        else
            fputs(", still moving", out);
    }
    fputs(": ", out);
    print_whereabouts(out, state);
    fputs("\n", out);
    for (size_t i = 0; state && i < TG_MIN(state->threads.count, MAX_LINES); i++) {
        const struct tg_thread_state *thread = &state->threads.items[i];
        fprintf(out, "  process %" PRId64 ", thread %" PRId64 "%s", thread->process, thread->thread,
                i ? ": " : "");
        if (i > 0)
            print_thread(out, state, thread);
        fputs("\n", out);
    }
}

/* Ranks whose whereabouts read the same share a line. */
static void print_all_whereabouts(FILE *out, const struct tg_snapshot *snapshot)
{
    struct tg_names lines = {0};
    TG_ARRAY(struct tg_rank_list) ranks = {0};
    for (int rank = 0; rank < snapshot->world_size; rank++) {
        char *text = NULL;
        size_t size;
        FILE *line = open_memstream(&text, &size);
        if (!line)
            tg_out_of_memory();
        print_whereabouts(line, snapshot->states[rank]);
        if (fclose(line) != 0)
            tg_out_of_memory();
        uint32_t index = tg_names_add(&lines, text);
        if (index >= ranks.count)
            TG_APPEND(ranks, (struct tg_rank_list){0});
        TG_APPEND(ranks.items[index], rank);
        free(text);
    }
    fputs("\nWhere the ranks are:\n", out);
    for (uint32_t i = 0; i < ranks.count; i++) {
        if (i < MAX_LINES)
            fprintf(out, "  %s: %s\n", tg_ranks_text(&ranks.items[i]).text, tg_names_get(&lines, i));
        free(ranks.items[i].items);
    }
    print_rest(out, ranks.count, "places");
    free(ranks.items);
    tg_names_free(&lines);
}

static void print_no_blockage(FILE *out, const struct tg_snapshot *snapshot)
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
    fputs("No rank is stuck in an MPI or NCCL operation", out);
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

void tg_print_hang(FILE *out, const struct tg_diagnosis *diagnosis)
{
    for (size_t i = 0, printed = 0; i < diagnosis->communicators.count && printed < MAX_LINES; i++) {
        if (diagnosis->communicators.items[i]->mismatched_sequence != TG_NONE) {
            print_mismatch(out, diagnosis->communicators.items[i]);
            printed++;
        }
    }
    for (size_t i = 0; i < TG_MIN(diagnosis->cycles.count, MAX_LINES); i++)
        print_cycle(out, &diagnosis->cycles.items[i]);
    print_rest(out, diagnosis->cycles.count, "cycles");
    for (size_t i = 0; i < TG_MIN(diagnosis->blockages.count, MAX_LINES); i++)
        print_blockage(out, &diagnosis->blockages.items[i]);
    print_rest(out, diagnosis->blockages.count, "operations");
    if (diagnosis->blockages.count == 0)
        print_no_blockage(out, diagnosis->snapshot);
    fputs(diagnosis->culprits.count > 0 ? "\n" : "", out);
    for (size_t i = 0; i < TG_MIN(diagnosis->culprits.count, MAX_LINES); i++)
        print_culprit(out, diagnosis->culprits.items[i],
                      diagnosis->snapshot->states[diagnosis->culprits.items[i]]);
    print_rest(out, diagnosis->culprits.count, "awaited ranks");
    print_all_whereabouts(out, diagnosis->snapshot);
    print_age(out, diagnosis->snapshot);
}
