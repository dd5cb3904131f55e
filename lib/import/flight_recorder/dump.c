#include "import/flight_recorder/dump.h"

#include <errno.h>
#include <string.h>

#include "import/flight_recorder/json.h"
#include "import/flight_recorder/pickle.h"
#include "import/flight_recorder/queues.h"
#include "import/flight_recorder/restarts.h"
#include "import/flight_recorder/statuses.h"
#include "import/input.h"
#include "runtime/control/states.h"

enum {
    NEWEST_FORMAT = 2, /* PyTorch raises the major version when a field changes its meaning. */
};

struct reader {
    struct tg_group_table *table;
    int rank;
    struct tg_values values;
    struct tg_queues queues;
    struct tg_dump_reading result;
};

static bool take_entry(void *context, struct tg_value dict)
{
    struct reader *reader = context;
    if (!tg_is_entry(dict))
        return false;
    struct tg_entry entry;
    const char *failure = tg_decode_entry(dict, &reader->table->dumps->names, &entry);
    if (failure)
        return tg_values_fail(&reader->values, failure);
    tg_queues_add(&reader->queues, &entry);
    return true;
}

static bool refuse(struct reader *reader, enum tg_dump_outcome outcome, const char *failure)
{
    reader->result.outcome = outcome;
    reader->result.failure = failure;
    return false;
}

/* The content tells the encoding, since PyTorch's own files have no ending. */
static bool read_document(struct reader *reader, const char *path, struct tg_value *document)
{
    struct tg_input *input = tg_input_open(path);
    if (!input)
        return refuse(reader, TG_IS_DAMAGED, strerror(errno));
    char start[256] = "";
    size_t size = tg_input_read(input, start, sizeof start - 1);
    const char *failure = tg_input_failure(input);
    if (!failure && size == 0 && tg_input_is_truncated(input))
        failure = "it is cut short";
    tg_input_close(input);
    if (size == 0)
        return refuse(reader, failure ? TG_IS_DAMAGED : TG_IS_EMPTY, failure);
    if (*start == TG_PICKLE_FIRST_BYTE)
        *document = tg_read_pickle(&reader->values, path);
    else if (start[strspn(start, "\xef\xbb\xbf \t\r\n")] == '{')
        *document = tg_read_json_dump(&reader->values, path);
    else
        return refuse(reader, TG_IS_NO_DUMP,
                      "it is neither a JSON object nor a pickle of protocol 2 or later");
    if (!reader->values.failure)
        return true;
    reader->result.failed_at = (int64_t)reader->values.failed_at;
    return refuse(reader, TG_IS_DAMAGED, reader->values.failure);
}

static bool check_document(struct reader *reader, struct tg_value document)
{
    struct tg_value entries = tg_value_get(document, "entries");
    const char *version = tg_value_text(tg_value_get(document, "version"));
    int64_t major = 0;
    bool has_version = tg_take_number(&version, INT32_MAX, &major);
    if (tg_value_get(document, "pg_config").kind != TG_VALUE_DICT &&
        (entries.kind != TG_VALUE_LIST ||
         (!reader->queues.last.head.exists && (!has_version || tg_value_count(entries) > 0))))
        return refuse(reader, TG_IS_NO_DUMP, "it has neither Flight Recorder's entries nor its pg_config");
    if (major > NEWEST_FORMAT)
        return refuse(reader, TG_IS_DAMAGED, "its format is newer than version 2");
    if (entries.kind != TG_VALUE_NONE &&
        (entries.kind != TG_VALUE_LIST || tg_value_count(entries) > 1 ||
         (tg_value_count(entries) == 1 && tg_value_at(entries, 0).kind != TG_VALUE_TAKEN)))
        return refuse(reader, TG_IS_DAMAGED, "its entries are no list of operations with sequence numbers");
    return true;
}

static bool join_group(struct reader *reader, struct tg_group_queues *queues, const char *description,
                       const char *ranks)
{
    /* Many groups of a pickle may share one long text of ranks, and each gets its own lists. */
    if (!tg_values_charge(&reader->values, strlen(ranks) * sizeof(int)))
        return refuse(reader, TG_IS_DAMAGED, reader->values.failure);
    struct tg_dumped_group *group = tg_find_dumped_group(reader->table, queues->name, description, ranks);
    if (!group)
        return refuse(reader, TG_IS_DAMAGED, "the ranks of a process group are no list of distinct ranks");
    bool is_member = group->listed.count == 0 || bsearch(&reader->rank, group->members.items,
                                                         group->members.count, sizeof(int), tg_compare_int);
    if (!is_member && (queues->membership.has_entries || tg_is_default_group(group)))
        return refuse(reader, TG_IS_MISNAMED, NULL);
    queues->membership.group = is_member ? group : NULL;
    return true;
}

static bool join_groups(struct reader *reader, struct tg_value config)
{
    if (reader->rank == TG_NONE)
        return refuse(reader, TG_IS_MISNAMED, NULL);
    tg_forget_destroyed_groups(&reader->queues, &reader->result.rank);
    for (size_t i = 0; i + 1 < tg_value_count(config) && !reader->values.failure; i += 2) {
        const char *name = tg_value_text(tg_value_at(config, i));
        struct tg_value row = tg_value_at(config, i + 1);
        /* Some versions of gloo's backend list their groups before those have names. */
        if (*name &&
            !join_group(reader, tg_queues_of_group(&reader->queues, name),
                        tg_value_text(tg_value_get(row, "desc")), tg_value_text(tg_value_get(row, "ranks"))))
            return false;
    }
    for (size_t i = 0; i < reader->queues.groups.count; i++) {
        struct tg_group_queues *queues = &reader->queues.groups.items[i];
        if (!queues->membership.group && queues->membership.has_entries)
            join_group(reader, queues, queues->description, "");
    }
    return !reader->values.failure || refuse(reader, TG_IS_DAMAGED, reader->values.failure);
}

/* An entry names its peer by the rank in the group. */
static int rank_of_peer(const struct tg_dumped_group *group, int rank, int peer)
{
    if (peer == TG_NONE)
        return group->listed.count == 2 ? group->listed.items[0] + group->listed.items[1] - rank : TG_NONE;
    if ((size_t)peer < group->listed.count)
        return group->listed.items[peer];
    return group->listed.count == 0 && tg_is_default_group(group) && peer < TG_MAX_DUMPED_RANKS ? peer
                                                                                                : TG_NONE;
}

static void add_membership(struct reader *reader, struct tg_group_queues *queues)
{
    struct tg_dumped_member membership = queues->membership;
    struct tg_dumped_group *group = membership.group;
    queues->membership.calls.items = NULL;
    TG_TRIM(membership.calls);
    membership.rank = reader->rank;
    membership.head = queues->first.head;
    membership.finished = membership.head.exists ? membership.head.call.sequence - 1 : membership.issued;
    if (membership.last_abandoned > 0 && membership.finished <= membership.last_abandoned)
        membership.finished = membership.first_abandoned - 1;
    for (size_t i = 0; i < queues->channels.count; i++) {
        struct tg_dumped_channel channel = queues->channels.items[i].channel;
        channel.peer = rank_of_peer(group, reader->rank, channel.peer);
        channel.head = queues->channels.items[i].first.head;
        TG_APPEND(membership.channels, channel);
    }
    TG_TRIM(membership.channels);
    TG_SORT(membership.channels, tg_compare_channels);
    TG_APPEND(reader->result.rank.memberships, membership);
    group->is_of_gloo = group->is_of_gloo || queues->is_of_gloo;
    group->has_messages = group->has_messages || queues->has_messages;
    group->is_miscounted = group->is_miscounted || queues->is_miscounted;
    /* Backends other than NCCL's put op_ids into the status. */
    if (membership.has_entries && membership.has_status && membership.status.enqueued == queues->last_op_id)
        group->status_offset = queues->last_op_id - membership.issued;
}

struct shown {
    const struct tg_kept_entry *entry;
    const struct tg_dumped_group *group;
};

/* An operation that a later one has overtaken did not hold the rank up, so it is the second choice. */
static void prefer(struct shown *best, struct shown other, int64_t last_finished)
{
    if (!other.entry->head.exists)
        return;
    int64_t record = other.entry->head.record, best_record = best->entry ? best->entry->head.record : 0;
    bool is_overtaken = record < last_finished;
    if (!best->entry ||
        (is_overtaken == (best_record < last_finished) ? record < best_record : !is_overtaken))
        *best = other;
}

static void show_rank(struct reader *reader)
{
    struct tg_dumped_rank *rank = &reader->result.rank;
    struct shown shown = {0};
    for (size_t i = 0; i < reader->queues.groups.count; i++) {
        const struct tg_group_queues *queues = &reader->queues.groups.items[i];
        prefer(&shown, (struct shown){&queues->first, queues->membership.group}, rank->last_finished);
        for (size_t k = 0; k < queues->channels.count; k++)
            prefer(&shown, (struct shown){&queues->channels.items[k].first, queues->membership.group},
                   rank->last_finished);
    }
    bool is_waiting = shown.entry != NULL;
    if (!is_waiting && reader->queues.last.head.exists)
        shown = (struct shown){&reader->queues.last,
                               reader->queues.groups.items[reader->queues.last_group].membership.group};
    struct tg_rank_state *state = reader->result.state = tg_allocate(1, sizeof *state);
    state->head = (struct tg_state_head){.rank = reader->rank,
                                         .job = TG_JOB_RUNNING,
                                         .saved_at = TG_NONE,
                                         .silent_for = TG_NONE,
                                         .step = TG_NONE};
    tg_keep_stack(shown.entry ? shown.entry->frames : (struct tg_value){TG_VALUE_NONE}, state);
    if (!shown.group)
        return;
    rank->shown_group = shown.group;
    rank->shown_call = shown.entry->head.call;
    rank->shown_peer = tg_is_dumped_message(&rank->shown_call)
                           ? rank_of_peer(shown.group, reader->rank, shown.entry->peer)
                           : TG_NONE;
    if (!is_waiting && rank->shown_call.state < TG_DUMPED_ENDED)
        rank->shown_call.state = TG_DUMPED_FINISHED;
}

static void make_rank(struct reader *reader, struct tg_value statuses)
{
    struct tg_queues *queues = &reader->queues;
    struct tg_dumped_rank *rank = &reader->result.rank;
    rank->state = TG_DUMP_READ;
    rank->may_wait = rank->may_wait || queues->hides_messages;
    rank->last_issued_at = queues->last_issued_at;
    rank->last_active_at = TG_MAX(queues->last_issued_at, queues->last_finished_at);
    tg_assign_statuses(statuses, queues, rank);
    for (size_t i = 0; i < queues->groups.count; i++) {
        tg_queues_finish(queues, &queues->groups.items[i]);
        if (queues->groups.items[i].membership.group)
            add_membership(reader, &queues->groups.items[i]);
    }
    TG_TRIM(rank->memberships);
    rank->last_finished = queues->finished_before - 1;
    rank->has_all_entries =
        queues->last.head.exists ? !queues->has_gaps && queues->has_finished_entries : !rank->has_statuses;
    show_rank(reader);
}

struct tg_dump_reading tg_read_dump(struct tg_group_table *table, const char *path, int rank)
{
    struct reader reader = {table, rank, {take_entry, &reader}, {&reader.values}, {.failed_at = TG_NONE}};
    struct tg_value document = {TG_VALUE_NONE};
    if (read_document(&reader, path, &document) && check_document(&reader, document) &&
        join_groups(&reader, tg_value_get(document, "pg_config")))
        make_rank(&reader, tg_value_get(document, "pg_status"));
    tg_value_release(&reader.values, document);
    tg_queues_free(&reader.queues);
    return reader.result;
}
