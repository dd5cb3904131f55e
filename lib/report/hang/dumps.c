#include "report/hang/dumps.h"

#include <inttypes.h>

#include "report/hang/words.h"

void tg_print_dumped_group(FILE *out, const struct tg_dumped_group *group)
{
    tg_print_users_text(out, "process group ", group->name);
    tg_print_users_text(out, " (", group->description);
    fprintf(out, "%s%s%s)", *group->description ? ", " : "", tg_ranks_text(&group->members).text,
            group->may_have_more_members ? " and perhaps more" : "");
}

void tg_print_dumped_call(FILE *out, const struct tg_dumps *dumps, const struct tg_dumped_call *call)
{
    tg_print_users_text(out, "", tg_names_get(&dumps->names, call->name));
    if (call->elements == TG_NONE)
        return;
    const char *type = tg_names_get(&dumps->names, call->type);
    fprintf(out, ", %" PRId64 " element%s", call->elements, call->elements == 1 ? "" : "s");
    tg_print_users_text(out, *type ? " of " : "", type);
}

bool tg_is_in_shown_call(const struct tg_dumps *dumps, int rank)
{
    const struct tg_dumped_rank *dump = &dumps->ranks.items[rank];
    const struct tg_dumped_member *membership =
        dump->shown_group ? tg_membership_of(dump->shown_group, rank) : NULL;
    return membership && (dump->shown_call.state < TG_DUMPED_ENDED || membership->head.exists);
}

void tg_print_dumped_whereabouts(FILE *out, const struct tg_dumps *dumps, int rank)
{
    static const char *const lacks[] = {
        [TG_DUMP_ABSENT] = "no dump: it has died or is frozen, or its file was not collected",
        [TG_DUMP_UNREADABLE] = "its dump cannot be read",
        [TG_DUMP_STALE] = "its dump is from an earlier run"};
    const struct tg_dumped_rank *dump = &dumps->ranks.items[rank];
    if (dump->state != TG_DUMP_READ) {
        fputs(lacks[dump->state], out);
        return;
    }
    if (!dump->shown_group) {
        fputs(dump->has_statuses ? "in no operation that its dump lists" : "it has issued no operation", out);
        return;
    }
    tg_print_users_text(out, tg_is_in_shown_call(dumps, rank) ? "in " : "after ",
                        tg_names_get(&dumps->names, dump->shown_call.name));
    if (!tg_is_dumped_message(&dump->shown_call))
        fprintf(out, ", collective_seq_id %" PRId64, dump->shown_call.sequence);
    /* Peers and names are left out, so that the ranks of one pipeline stage share a line. */
    if (*dump->shown_group->description)
        tg_print_users_text(out, " on ", dump->shown_group->description);
    else
        tg_print_users_text(out, " on process group ", dump->shown_group->name);
}

void tg_print_dump_verdict(FILE *out, const struct tg_diagnosis *diagnosis)
{
    if (diagnosis->culprits.count > 0)
        fprintf(out, "The job is held up by %s.\n\n", tg_ranks_text(&diagnosis->culprits).text);
}

static void print_ranks(FILE *out, const char *heading, const struct tg_rank_list *ranks)
{
    if (ranks->count > 0)
        fprintf(out, "  %s: %s\n", heading, tg_ranks_text(ranks).text);
}

void tg_print_dumped_absences(FILE *out, const struct tg_blockage *blockage, const char *heading)
{
    const struct tg_dumped_group *group = blockage->communicator->group;
    struct tg_rank_list differing = {0}, absent = {0};
    for (size_t i = 0; i < blockage->missing.count; i++) {
        int rank = blockage->missing.items[i];
        if (blockage->is_mismatched && tg_call_at(tg_membership_of(group, rank), blockage->sequence + 1))
            TG_APPEND(differing, rank);
        else
            TG_APPEND(absent, rank);
    }
    print_ranks(out, "went on after a timeout", &blockage->gone);
    print_ranks(out, "made another call", &differing);
    print_ranks(out, heading, &absent);
    free(differing.items);
    free(absent.items);
}

void tg_print_note_on_last_stacks(FILE *out, const struct tg_diagnosis *diagnosis)
{
    struct tg_rank_list ranks = {0};
    for (size_t i = 0; i < diagnosis->culprits.count; i++) {
        int rank = diagnosis->culprits.items[i];
        const struct tg_rank_state *state = diagnosis->snapshot->states[rank];
        if (state && state->stacks.count > 0 && !tg_is_in_shown_call(diagnosis->snapshot->dumps, rank))
            TG_APPEND(ranks, rank);
    }
    if (ranks.count > 0)
        fprintf(out, "For %s, the stack below is that of the last operation. The fault lies after it.\n",
                tg_ranks_text(&ranks).text);
    free(ranks.items);
}

const char *tg_reason_of_doubt(enum tg_doubt doubt)
{
    static const char *const reasons[TG_DOUBT_COUNT] = {
        [TG_DOUBT_NO_DUMP] = "there is no dump",
        [TG_DOUBT_UNREADABLE_DUMP] = "the dump cannot be read",
        [TG_DOUBT_STALE_DUMP] = "the dump is from an earlier run, unless its node's clock is far behind",
        [TG_DOUBT_OLDER_DUMP] =
            "others have ended a collective that the dump lacks, so it is older, or theirs failed",
        [TG_DOUBT_BEHIND] = "the dump lags behind its peers', but may only have been taken earlier",
        [TG_DOUBT_NOT_PLACED] = "the dumps do not tell whether it is awaited",
        [TG_DOUBT_HIDDEN_WAIT] = "it may wait in an operation that its dump does not show",
        [TG_DOUBT_MOST_ARE_IDLE] =
            "most ranks never came, and may wait in something unrecorded, such as new_group",
        [TG_DOUBT_NO_WITNESS] =
            "no other member of its collective has a dump, so its own GPU may be what has stalled",
        [TG_DOUBT_LEFT_BEHIND] =
            "others have gone on after a timeout without it, and it has done nothing since",
        [TG_DOUBT_ASYNCHRONOUS] =
            "it has only asynchronous operations open, and may not be waiting for them"};
    return reasons[doubt];
}

void tg_print_dump_doubts(FILE *out, const struct tg_diagnosis *diagnosis)
{
    for (int doubt = TG_NO_DOUBT + 1; doubt < TG_DOUBT_COUNT; doubt++) {
        struct tg_rank_list ranks = {0};
        for (size_t i = 0; i < diagnosis->undecided.count; i++)
            if (diagnosis->doubts[diagnosis->undecided.items[i]] == doubt)
                TG_APPEND(ranks, diagnosis->undecided.items[i]);
        if (ranks.count > 0)
            fprintf(out, "Undecided: %s: %s.\n", tg_ranks_text(&ranks).text, tg_reason_of_doubt(doubt));
        free(ranks.items);
    }
}
