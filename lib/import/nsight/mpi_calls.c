#include "import/nsight/mpi_calls.h"

#include <string.h>
#include <strings.h>

#include "import/text.h"

enum role {
    OPAQUE, /* The export does not say with whom it deals. */
    BLOCKS,
    POSTS,
    EXCHANGES,
    PREPARES,
    STARTS,
    WAITS,
    TESTS,
    INITIALISES,
    FINALISES,
};

enum column {
    NAME = 3,
    COMMUNICATOR,
    REQUEST,
    PEER,
    ROOT,
    TAG,
    SIZE,
    RECEIVED_SIZE,
};

struct call {
    struct tg_nsight_row row;
    int64_t communicator, request, size, received_size;
    int32_t peer, tag;
    uint8_t role, kind;
    bool is_empty; /* It is a message for MPI_PROC_NULL. */
};

struct tg_mpi_thread {
    struct tg_event last; /* This is its latest call. */
    int64_t last_name, last_number;
};

static int64_t kind_named(const char *name)
{
    static const struct {
        const char *start;
        enum tg_operation_kind kind;
    } kinds[] = {{"send", TG_SEND},
                 {"bsend", TG_SEND},
                 {"ssend", TG_SEND},
                 {"rsend", TG_SEND},
                 {"recv", TG_RECEIVE},
                 {"mrecv", TG_RECEIVE},
                 {"barrier", TG_BARRIER},
                 {"bcast", TG_BROADCAST},
                 {"scatter", TG_SCATTER},
                 {"gather", TG_GATHER},
                 {"allgather", TG_ALL_GATHER},
                 {"allreduce", TG_ALL_REDUCE},
                 {"alltoall", TG_ALL_TO_ALL},
                 {"reduce_scatter", TG_REDUCE_SCATTER},
                 {"reduce", TG_REDUCE},
                 {"scan", TG_SCAN},
                 {"exscan", TG_SCAN},
                 {"neighbor_", TG_NEIGHBOR_EXCHANGE}};
    for (size_t i = 0; i < TG_COUNT(kinds); i++)
        if (strncasecmp(name, kinds[i].start, strlen(kinds[i].start)) == 0)
            return kinds[i].kind;
    return TG_NONE;
}

static struct tg_nsight_meaning interpret_call(char *name)
{
    static const struct {
        const char *start;
        enum role role;
    } roles[] = {{"Init", INITIALISES}, {"Finalize", FINALISES}, {"Sendrecv", EXCHANGES}, {"Start", STARTS},
                 {"Wait", WAITS},       {"Test", TESTS},         {"Reduce_local", OPAQUE}};
    if (!tg_starts_with(name, "MPI_"))
        return (struct tg_nsight_meaning){.role = OPAQUE};
    const char *own = name + strlen("MPI_");
    for (size_t i = 0; i < TG_COUNT(roles); i++)
        if (tg_starts_with(own, roles[i].start))
            return (struct tg_nsight_meaning){.role = (uint8_t)roles[i].role};
    int64_t kind = kind_named(*own == 'I' ? own + 1 : own);
    enum role role = kind == TG_NONE        ? OPAQUE
                     : *own == 'I'          ? POSTS
                     : strstr(own, "_init") ? PREPARES
                                            : BLOCKS;
    return (struct tg_nsight_meaning){.kind = (uint8_t)kind, .role = (uint8_t)role};
}

/* MPI_Sendrecv has a row of no length for its send, and then one for its receive. If the two agree in peer,
 * tag and size, it has only the second. */
static void split_exchange(struct tg_nsight_reader *reader, struct call *call, const struct call *before)
{
    bool follows_send = before->role == EXCHANGES && before->kind == TG_SEND &&
                        before->row.start == call->row.start && before->row.process == call->row.process &&
                        before->row.track == call->row.track;
    call->kind = call->row.duration == 0 && !follows_send ? TG_SEND : TG_RECEIVE;
    if (call->kind == TG_RECEIVE && !follows_send) {
        struct call send = *call;
        send.kind = TG_SEND;
        tg_nsight_sort_row(reader, &send.row, sizeof send);
    }
}

static void read_table(struct tg_nsight_reader *reader, const char *table)
{
    sqlite3_stmt *query = tg_database_select(
        &reader->database, table,
        "start end globalTid textId | commHandle requestHandle remoteRank rootRank tag size recvSize", "");
    for (struct call call = {0}, before = {0}; tg_database_next(&reader->database, query); before = call) {
        /* An export that shifts the times leaves out the end of a send in MPI_Sendrecv. */
        struct tg_interval times = {tg_nsight_time(reader, query, 0), tg_nsight_time(reader, query, 1)};
        if (times.end != TG_NO_TIME && times.end + reader->session.shift == times.first)
            times.end = times.first;
        if (!tg_nsight_make_row(reader, sqlite3_column_int64(query, 2), times, &call.row))
            continue;
        call.row.source = TG_FROM_MPI;
        call.row.kind = TG_MPI_CALL;
        call.row.name = sqlite3_column_int64(query, NAME);
        struct tg_nsight_meaning meaning =
            tg_nsight_name(&reader->names, call.row.name, interpret_call)->meaning;
        call.role = meaning.role;
        call.kind = meaning.kind;
        call.row.flags |= call.role == INITIALISES ? TG_EVENT_SETUP : 0;
        /* The rest of MPI_Finalize shuts the library down, which would pass for a transfer. */
        call.row.duration = call.role == FINALISES ? 0 : call.row.duration;
        call.communicator = sqlite3_column_int64(query, COMMUNICATOR);
        call.request = sqlite3_column_int64(query, REQUEST);
        int64_t peer = tg_column_integer(query, PEER, tg_column_integer(query, ROOT, INT64_MIN));
        call.peer = tg_rank_or_tag(peer);
        call.tag = tg_rank_or_tag(tg_column_integer(query, TAG, TG_NONE));
        call.size = TG_MAX(sqlite3_column_int64(query, SIZE), 0);
        call.received_size = TG_MAX(sqlite3_column_int64(query, RECEIVED_SIZE), 0);
        if (call.role == EXCHANGES)
            split_exchange(reader, &call, &before);

        bool is_transfer =
            call.role == BLOCKS || call.role == POSTS || call.role == PREPARES || call.role == EXCHANGES;
        call.is_empty = is_transfer && tg_operation_class(call.kind) == TG_CLASS_MESSAGE && peer == INT64_MIN;
        reader->processes.each.items[call.row.process].calls_mpi = true;
        tg_nsight_sort_row(reader, &call.row, sizeof call);
    }
}

void tg_nsight_read_mpi(struct tg_nsight_reader *reader)
{
    static const char *const tables[] = {"MPI_P2P_EVENTS", "MPI_COLLECTIVES_EVENTS", "MPI_START_WAIT_EVENTS",
                                         "MPI_OTHER_EVENTS"};
    tg_nsight_read_communicators(reader);
    for (size_t i = 0; i < TG_COUNT(tables); i++)
        read_table(reader, tables[i]);
}

/* The export counts all that a rank would send and receive if it dealt with every member directly. We count
 * what the rank contributes. */
static int64_t bytes_of(const struct call *call, const struct tg_nsight_communicator *communicator)
{
    switch (call->kind) {
    case TG_BROADCAST:
    case TG_SCATTER:
        return call->received_size;
    case TG_ALL_REDUCE:
    case TG_ALL_GATHER:
        return call->size / communicator->size + (call->size % communicator->size != 0);
    case TG_SCAN:
        return call->size / (communicator->size - communicator->place);
    default:
        return call->size;
    }
}

/* Returns false if the call has no operation that we can tell. */
static bool describe(struct tg_nsight_reader *reader, struct tg_nsight_mpi *mpi, const struct call *call,
                     struct tg_file_operation *operation)
{
    bool finalises = call->role == FINALISES;
    const struct tg_nsight_communicator *communicator =
        call->is_empty
            ? NULL
            : tg_nsight_use_communicator(&mpi->communicators,
                                         finalises ? mpi->communicators.world_handle : call->communicator,
                                         &reader->builder.rank_trace);
    if (!communicator) {
        mpi->has_lost_a_receive |= !finalises && !call->is_empty && call->kind == TG_RECEIVE;
        return false;
    }
    *operation = tg_blocking_operation(finalises ? TG_FINALIZE : call->kind, (uint32_t)communicator->group,
                                       &(struct tg_event){.step = TG_NONE, .kind = TG_MPI_CALL}, TG_NONE);
    operation->bytes = bytes_of(call, communicator);
    operation->peer = call->peer;
    operation->peer_is_comm_rank = true;
    operation->tag = call->tag;
    if (call->kind == TG_RECEIVE && (call->role == POSTS || call->role == PREPARES))
        operation->sizing = TG_SIZE_OF_BUFFER;
    return true;
}

/* In a recording that began before MPI_Init, the k-th operation of a group or a channel is the k-th on all
 * ranks. That ends with a receive that may have taken a message from any channel. */
static int64_t number_of(struct tg_nsight_mpi *mpi, const struct tg_file_operation *operation)
{
    if (operation->kind == TG_FINALIZE)
        return 0;
    if (operation->kind == TG_RECEIVE && (operation->peer == TG_NONE || operation->tag == TG_NONE))
        tg_map_add(&mpi->blurred_groups, operation->group);
    if (!mpi->has_seen_init ||
        (operation->kind == TG_RECEIVE &&
         (mpi->has_lost_a_receive || tg_map_find(&mpi->blurred_groups, operation->group))))
        return TG_NONE;
    int64_t channel[] = {operation->group, operation->kind, operation->peer, operation->tag};
    bool is_message = tg_operation_class(operation->kind) == TG_CLASS_MESSAGE;
    uint64_t key = is_message ? tg_hash_bytes(0, channel, sizeof channel) : operation->group;
    return (int64_t)(*tg_map_add(&mpi->counters, key))++;
}

static size_t post(struct tg_nsight_reader *reader, struct tg_nsight_mpi *mpi,
                   const struct tg_mpi_thread *thread, struct tg_file_operation operation)
{
    operation.posted = operation.entered = thread->last.start;
    operation.left = TG_NOT_LEFT;
    operation.step = thread->last.step;
    operation.posting_event = thread->last_number;
    operation.number = number_of(mpi, &operation);
    return TG_APPEND(reader->builder.rank_trace.operations, operation);
}

static void complete(struct tg_nsight_reader *reader, const struct tg_mpi_thread *thread, size_t index)
{
    if (thread->last.flags & TG_EVENT_UNFINISHED)
        return;
    struct tg_file_operation *operation = &reader->builder.rank_trace.operations.items[index];
    operation->left = TG_MAX(tg_event_end(&thread->last), operation->entered);
    operation->completing_event = thread->last_number;
}

/* Open MPI gives one and the same request to all sends that are over at once. And a request that was freed
 * comes back without a wait. So a request has a stack of operations. */
static void push_request(struct tg_nsight_mpi *mpi, int64_t request, size_t index)
{
    uint64_t *latest = tg_map_add(&mpi->posted, (uint64_t)request);
    if (*latest != 0)
        *tg_map_add(&mpi->posted_before, index) = *latest;
    *latest = index + 1;
}

static void complete_request(struct tg_nsight_reader *reader, struct tg_nsight_mpi *mpi,
                             const struct tg_mpi_thread *thread, int64_t request)
{
    uint64_t *latest = tg_map_find(&mpi->posted, (uint64_t)request);
    if (!latest)
        return;
    uint64_t index = *latest - 1;
    const uint64_t *before = tg_map_find(&mpi->posted_before, index);
    if (before)
        *latest = *before;
    else
        tg_map_remove(&mpi->posted, (uint64_t)request);
    tg_map_remove(&mpi->posted_before, index);
    complete(reader, thread, index);
}

static void add_operation(struct tg_nsight_reader *reader, struct tg_nsight_mpi *mpi,
                          const struct tg_mpi_thread *thread, const struct call *call)
{
    struct tg_file_operation operation;
    const uint64_t *prepared = tg_map_find(&mpi->persistent_index, (uint64_t)call->request);
    switch (call->role) {
    case BLOCKS:
    case EXCHANGES:
    case FINALISES:
        if (describe(reader, mpi, call, &operation))
            complete(reader, thread, post(reader, mpi, thread, operation));
        break;
    case POSTS:
        if (describe(reader, mpi, call, &operation))
            push_request(mpi, call->request, post(reader, mpi, thread, operation));
        break;
    case PREPARES:
        if (!describe(reader, mpi, call, &operation))
            tg_map_remove(&mpi->persistent_index, (uint64_t)call->request);
        else if (prepared)
            mpi->persistent.items[*prepared] = operation;
        else
            *tg_map_add(&mpi->persistent_index, (uint64_t)call->request) =
                TG_APPEND(mpi->persistent, operation);
        break;
    case STARTS:
        if (prepared)
            push_request(mpi, call->request, post(reader, mpi, thread, mpi->persistent.items[*prepared]));
        break;
    case WAITS:
    case TESTS:
        complete_request(reader, mpi, thread, call->request);
        break;
    default:
        mpi->has_seen_init |= call->role == INITIALISES;
    }
}

/* nsys records only the test that succeeds. This event says from when on there may have been others, so that
 * the verdict does not take that time for certain work. */
static void add_unrecorded_tests(struct tg_nsight_reader *reader, const struct tg_mpi_thread *thread,
                                 struct tg_nsight_row row)
{
    row.start = TG_MIN(tg_event_end(&thread->last), row.start);
    row.duration = 0;
    row.flags = TG_EVENT_EMPTY_POLL;
    struct tg_event event = tg_nsight_begin_event(reader, &row, false);
    event.name = tg_names_add(&reader->open->batch.strings, "MPI_Test (not recorded)");
    tg_nsight_end_event(reader, event);
}

void tg_nsight_add_mpi(struct tg_nsight_reader *reader, struct tg_nsight_mpi *mpi,
                       const struct tg_nsight_row *row)
{
    const struct call *call = (const struct call *)row;
    uint64_t *index_plus_one = tg_map_add(&mpi->thread_index, (uint64_t)row->process << 32 | row->track);
    bool is_first = *index_plus_one == 0;
    if (is_first)
        *index_plus_one = TG_APPEND(mpi->threads, (struct tg_mpi_thread){0}) + 1;
    struct tg_mpi_thread *thread = &mpi->threads.items[*index_plus_one - 1];
    if (is_first || thread->last.start != row->start || thread->last_name != row->name) {
        if (!is_first && call->role == TESTS)
            add_unrecorded_tests(reader, thread, *row);
        thread->last = tg_nsight_begin_event(reader, row, true);
        thread->last.name =
            tg_nsight_name_in(tg_nsight_name(&reader->names, row->name, interpret_call), reader->open);
        thread->last_name = row->name;
        thread->last_number = tg_nsight_end_event(reader, thread->last);
    }
    add_operation(reader, mpi, thread, call);
}

void tg_nsight_mpi_free(struct tg_nsight_mpi *mpi)
{
    tg_nsight_communicators_free(&mpi->communicators);
    free(mpi->threads.items);
    free(mpi->persistent.items);
    tg_map_free(&mpi->thread_index);
    tg_map_free(&mpi->persistent_index);
    tg_map_free(&mpi->posted);
    tg_map_free(&mpi->posted_before);
    tg_map_free(&mpi->counters);
    tg_map_free(&mpi->blurred_groups);
    *mpi = (struct tg_nsight_mpi){0};
}
