#include "agent/monitor/tally.h"

#include "analysis/folding.h"

enum {
    MAX_PLAIN_NAMES = 128, /* Later names count under their families. */
    MAX_NAMES = 256,
    MAX_COMMUNICATORS = 256,
    MAX_ROWS_OF_A_KIND = 12,
    MAX_MESSAGE_ROWS = 64,
};

static uint32_t account_of(struct tg_step_tally *tally, enum tg_summary_kind kind, uint32_t name,
                           int32_t subject)
{
    if (tally->accounts.count == 0) {
        tg_names_add(&tally->known.strings, "");
        TG_APPEND(tally->accounts, (struct tg_summary_row){.subject = TG_NONE, .kind = TG_SUMMARY_WORK});
    }
    if (kind == TG_SUMMARY_WORK && name == 0)
        return TG_UNANNOTATED_ACCOUNT;
    uint64_t *account =
        tg_map_add(&tally->account_index, (uint64_t)kind << 56 | (uint64_t)name << 32 | (uint32_t)subject);
    if (*account == 0)
        *account = TG_APPEND(tally->accounts,
                             (struct tg_summary_row){.name = name, .subject = subject, .kind = kind});
    return (uint32_t)*account;
}

uint32_t tg_account_of_kind(struct tg_step_tally *tally, enum tg_summary_kind kind)
{
    return account_of(tally, kind, 0, TG_NONE);
}

void tg_step_tally_free(struct tg_step_tally *tally)
{
    tg_batch_free(&tally->known);
    tg_batch_free(&tally->rows);
    free(tally->accounts.items);
    free(tally->messages.items);
    tg_map_free(&tally->account_index);
    tg_map_free(&tally->message_index);
}

uint32_t tg_account_of_work(struct tg_step_tally *tally, const char *name)
{
    struct tg_names *names = &tally->known.strings;
    struct tg_family family;
    tg_account_of_kind(tally, TG_SUMMARY_WORK);
    if (names->offsets.count >= MAX_PLAIN_NAMES && !tg_names_has(names, name))
        name = tg_family_of(name, &family);
    if (names->offsets.count >= MAX_NAMES && !tg_names_has(names, name))
        name = TG_OTHER_NAMES;
    return account_of(tally, TG_SUMMARY_WORK, tg_names_add(names, name), TG_NONE);
}

uint32_t tg_account_of_communication(struct tg_step_tally *tally, const struct tg_batch *batch,
                                     int64_t communicator)
{
    bool is_known =
        communicator != TG_NONE &&
        (tally->known.communicators.count < MAX_COMMUNICATORS ||
         tg_batch_find_communicator(&tally->known, batch->communicators.items[communicator].id) != TG_NONE);
    return account_of(
        tally, TG_SUMMARY_COMMUNICATION, 0,
        is_known ? (int32_t)tg_batch_copy_communicator(&tally->known, batch, (size_t)communicator) : TG_NONE);
}

void tg_tally_count_message(struct tg_step_tally *tally, enum tg_summary_kind kind, int peer, int64_t time)
{
    uint64_t key = (uint64_t)kind << 32 | (uint32_t)peer;
    const uint64_t *index = tg_map_find(&tally->message_index, key);
    if (index)
        tally->messages.items[*index].value++;
    else if (tally->messages.count < MAX_MESSAGE_ROWS)
        *tg_map_add(&tally->message_index, key) =
            TG_APPEND(tally->messages, (struct tg_summary_row){TG_NONE, time, 1, 0, peer, kind});
}

/* Moves the smallest accounts of a kind into `rest`, until few enough are left. */
static void trim(struct tg_step_tally *tally, enum tg_summary_kind kind, uint32_t rest)
{
    for (;;) {
        struct tg_summary_row *smallest = NULL, *all = tally->accounts.items;
        size_t count = 0;
        for (size_t i = TG_UNANNOTATED_ACCOUNT + 1; i < tally->accounts.count; i++) {
            if (all[i].kind != kind || all[i].value == 0 || i == rest)
                continue;
            count++;
            smallest = smallest && smallest->value <= all[i].value ? smallest : &all[i];
        }
        if (count <= MAX_ROWS_OF_A_KIND)
            return;
        all[rest].value += smallest->value;
        smallest->value = 0;
    }
}

static void append(struct tg_step_tally *tally, struct tg_summary_row row, int64_t step, int64_t start)
{
    struct tg_batch *rows = &tally->rows;
    row.step = step;
    row.start = start;
    row.name = tg_names_add(&rows->strings, tg_batch_string(&tally->known, row.name));
    if (row.kind == TG_SUMMARY_COMMUNICATION && row.subject != TG_NONE)
        row.subject = (int32_t)tg_batch_copy_communicator(rows, &tally->known, (size_t)row.subject);
    TG_APPEND(rows->summaries, row);
}

void tg_tally_close(struct tg_step_tally *tally, int64_t step, int64_t start, int64_t end, bool is_wanted)
{
    trim(tally, TG_SUMMARY_COMMUNICATION, tg_account_of_kind(tally, TG_SUMMARY_COMMUNICATION));
    trim(tally, TG_SUMMARY_WORK, tg_account_of_work(tally, TG_OTHER_NAMES));
    if (is_wanted)
        append(tally, (struct tg_summary_row){.value = end - start, .subject = TG_NONE}, step, start);
    for (size_t i = 0; i < tally->accounts.count; i++) {
        if (is_wanted && tally->accounts.items[i].value > 0)
            append(tally, tally->accounts.items[i], step, start);
        tally->accounts.items[i].value = 0;
    }
}

struct tg_batch tg_tally_take(struct tg_step_tally *tally)
{
    if (tally->rows.summaries.count == 0)
        return (struct tg_batch){0};
    int64_t step = TG_LAST(tally->rows.summaries).step;
    for (size_t i = 0; i < tally->messages.count; i++)
        append(tally, tally->messages.items[i], step, tally->messages.items[i].start);
    tally->messages.count = 0;
    tg_map_clear(&tally->message_index);
    struct tg_batch rows = tally->rows;
    tally->rows = (struct tg_batch){0};
    return rows;
}
