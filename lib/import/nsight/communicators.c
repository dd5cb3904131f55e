#include "import/nsight/communicators.h"

#include "import/groups.h"
#include "import/text.h"
#include "store/schema.h"

/* A new group of ranks is known by its root, and by the root's count of such groups. A duplicate has neither
 * those nor a size, and the world has no parent. */
struct creation {
    struct tg_nsight_row row;
    int64_t handle, parent, place, size, root, root_count;
};

/* Returns the first process of each rank, as an index plus one. One file may hold several runs of a job, so
 * each process leads to the next of its rank. */
static struct tg_map read_ranks(struct tg_nsight_reader *reader)
{
    struct tg_map firsts = {0};
    sqlite3_stmt *query = tg_database_select(&reader->database, "MPI_RANKS", "globalTid rank", "");
    while (tg_database_next(&reader->database, query)) {
        int64_t rank = tg_column_integer(query, 1, TG_NONE);
        struct tg_nsight_process *process =
            tg_nsight_process(&reader->processes, sqlite3_column_int64(query, 0));
        if (rank < 0 || rank >= TG_MAX_RANKS || process->mpi_rank != TG_NONE)
            continue;
        uint64_t *first = tg_map_add(&firsts, (uint64_t)rank);
        process->mpi_rank = rank;
        process->next_of_rank = *first;
        *first = (uint64_t)(process - reader->processes.each.items) + 1;
    }
    return firsts;
}

void tg_nsight_read_communicators(struct tg_nsight_reader *reader)
{
    struct tg_map firsts = read_ranks(reader);
    sqlite3_stmt *query = tg_database_select(
        &reader->database, "MPI_COMMUNICATORS",
        "| timestamp rank commHandle parentHandle localRank size groupRoot groupRootUid", "");
    while (tg_database_next(&reader->database, query)) {
        const uint64_t *first = tg_map_find(&firsts, (uint64_t)tg_column_integer(query, 1, TG_NONE));
        /* An export that shifts the other times leaves these as they were. */
        int64_t time = tg_nsight_time(reader, query, 0);
        if (time != TG_NO_TIME && time + reader->session.shift <= reader->session.length)
            time += reader->session.shift;
        struct creation creation = {.row = {time, .source = TG_FROM_COMMUNICATORS},
                                    .handle = sqlite3_column_int64(query, 2),
                                    .parent = sqlite3_column_int64(query, 3),
                                    .place = tg_column_integer(query, 4, TG_NONE),
                                    .size = tg_column_integer(query, 5, TG_NONE),
                                    .root = tg_column_integer(query, 6, TG_NONE),
                                    .root_count = sqlite3_column_int64(query, 7)};
        /* The row does not say in which run it was made. Another run never uses it, or has its own by then.
         */
        for (uint64_t next = first && time != TG_NO_TIME ? *first : 0; next != 0;
             next = reader->processes.each.items[next - 1].next_of_rank) {
            creation.row.process = (uint32_t)next - 1;
            tg_nsight_sort_row(reader, &creation.row, sizeof creation);
        }
    }
    tg_map_free(&firsts);
}

static struct tg_nsight_communicator *find(const struct tg_nsight_communicators *communicators,
                                           int64_t handle)
{
    const uint64_t *index = tg_map_find(&communicators->by_handle, (uint64_t)handle);
    return index ? &communicators->each.items[*index] : NULL;
}

void tg_nsight_add_communicator(struct tg_nsight_communicators *communicators,
                                const struct tg_nsight_row *row)
{
    const struct creation *creation = (const struct creation *)row;
    struct tg_nsight_communicator *parent = find(communicators, creation->parent);
    struct tg_nsight_communicator made = {tg_text_key("MPI"), creation->size, creation->place,
                                          .group = TG_NONE};
    bool has_size = made.place >= 0 && made.place < made.size && made.size <= TG_MAX_RANKS;
    if (has_size && creation->root != TG_NONE) {
        made.id = tg_hash_mix(tg_hash_mix(made.id, (uint64_t)creation->root), (uint64_t)creation->root_count);
    } else if (has_size && creation->parent == 0) {
        made.is_whole_job = true;
        communicators->world_handle = creation->handle;
        communicators->world_size = made.size;
    } else if (creation->size == TG_NONE && parent) {
        made = (struct tg_nsight_communicator){tg_hash_mix(~parent->id, (uint64_t)parent->duplicates++),
                                               parent->size, parent->place, .group = TG_NONE,
                                               .is_whole_job = parent->is_whole_job};
    } else {
        tg_map_remove(&communicators->by_handle, (uint64_t)creation->handle);
        return;
    }
    struct tg_nsight_communicator *freed = find(communicators, creation->handle);
    if (freed)
        *freed = made;
    else
        *tg_map_add(&communicators->by_handle, (uint64_t)creation->handle) =
            TG_APPEND(communicators->each, made);
}

const struct tg_nsight_communicator *tg_nsight_use_communicator(struct tg_nsight_communicators *communicators,
                                                                int64_t handle,
                                                                struct tg_rank_trace *rank_trace)
{
    struct tg_nsight_communicator *communicator = find(communicators, handle);
    if (communicator && communicator->group == TG_NONE) {
        struct tg_group group = {.id = communicator->id,
                                 .size = communicator->size,
                                 .library = TG_LIBRARY_MPI,
                                 .place_plus_one = (uint32_t)communicator->place + 1};
        if (communicator->is_whole_job)
            TG_APPEND(group.rank_ranges, (struct tg_rank_range){0, 1, (int32_t)communicator->size});
        communicator->group = tg_rank_trace_add_group(rank_trace, group);
    }
    return communicator;
}

void tg_nsight_communicators_free(struct tg_nsight_communicators *communicators)
{
    free(communicators->each.items);
    tg_map_free(&communicators->by_handle);
}
