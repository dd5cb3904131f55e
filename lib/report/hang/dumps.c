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
    const struct tg_dumped_rank *dump = &dumps->ranks.items[rank];
    if (dump->state != TG_DUMP_READ) {
        fputs(dump->state == TG_DUMP_ABSENT
                  ? "no dump: it has died or is frozen, or its file was not collected"
                  : "its dump cannot be read",
              out);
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

const char *tg_reason_of_doubt(enum tg_doubt doubt)
{
    static const char *const reasons[TG_DOUBT_COUNT] = {
        [TG_DOUBT_NO_DUMP] = "there is no dump",
        [TG_DOUBT_UNREADABLE_DUMP] = "the dump cannot be read",
        [TG_DOUBT_OLDER_DUMP] =
            "others have ended a collective that the dump lacks, so it is older, or theirs failed",
        [TG_DOUBT_BEHIND] = "the dump lags behind its peers', but may only have been taken earlier",
        [TG_DOUBT_NOT_PLACED] = "the dumps do not tell whether it is awaited",
        [TG_DOUBT_HIDDEN_WAIT] = "it may wait in an operation that its dump does not show",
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
