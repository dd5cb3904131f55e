#include "analysis/verdict/peers.h"

/* Where one rank stands in the graph of point-to-point messages. A pipeline is a connected part of that
 * graph. */
struct rank_topology {
    int partners; /* how many ranks it exchanges messages with */
    int pipeline; /* its parent in a union-find forest, whose root is the pipeline's lowest rank */
    int size;     /* the number of ranks in the pipeline; set only on the root */
};

static int pipeline_of(struct rank_topology *topology, int rank)
{
    while (topology[rank].pipeline != rank) {
        topology[rank].pipeline = topology[topology[rank].pipeline].pipeline;
        rank = topology[rank].pipeline;
    }
    return rank;
}

static struct rank_topology *follow_messages(const struct tg_activity_table *table)
{
    struct rank_topology *topology = tg_allocate((size_t)table->trace->world_size, sizeof *topology);
    for (int rank = 0; rank < table->trace->world_size; rank++)
        topology[rank].pipeline = rank;
    for (size_t i = 0; i < table->pairs.count; i++) {
        const struct tg_pair *pair = &table->pairs.items[i];
        if (pair->from > pair->to && tg_pair_of(table, pair->to, pair->from).messages > 0)
            continue;
        topology[pair->from].partners++;
        topology[pair->to].partners++;
        int first = pipeline_of(topology, pair->from), second = pipeline_of(topology, pair->to);
        topology[TG_MAX(first, second)].pipeline = TG_MIN(first, second);
    }
    for (int rank = 0; rank < table->trace->world_size; rank++)
        if (table->ranks[rank].has_locations)
            topology[pipeline_of(topology, rank)].size++;
    return topology;
}

/* A rank of the first stage sends before it has received. Any other rank is one stage after the rank that it
 * first receives from. */
static int stage_of(const struct tg_rank_totals *ranks, int rank, int limit)
{
    int stage = 0;
    while (ranks[rank].first_sender != TG_NONE && ranks[rank].first_received <= ranks[rank].first_sent &&
           stage < limit) {
        rank = ranks[rank].first_sender;
        stage++;
    }
    return stage;
}

/* Makes a peer set of each stage if the ranks form two or more chains of equal length, and returns whether
 * they do. */
static bool find_stages(struct tg_component *component, const struct tg_activity_table *table,
                        struct rank_topology *topology)
{
    const struct tg_ranks *ranks = &component->all.ranks;
    int length = 0;
    for (size_t i = 0; i < ranks->count; i++)
        length = TG_MAX(length, topology[ranks->items[i]].size);
    if (length < 2 || ranks->count < 2 * (size_t)length)
        return false;
    size_t *sizes = tg_allocate((size_t)length + 1, sizeof *sizes);
    for (size_t i = 0; i < ranks->count; i++)
        sizes[stage_of(table->ranks, ranks->items[i], length)]++;
    bool regular = true;
    for (int stage = 0; stage < length; stage++)
        regular &= sizes[stage] * (size_t)length == ranks->count;
    free(sizes);
    for (int stage = 0; regular && stage < length; stage++)
        TG_APPEND(component->sets, (struct tg_peer_set){TG_STAGE, stage});
    for (size_t i = 0; regular && i < ranks->count; i++) {
        struct tg_peer_set *stage = &component->sets.items[stage_of(table->ranks, ranks->items[i], length)];
        TG_APPEND(stage->ranks, ranks->items[i]);
    }
    return regular;
}

static int64_t work_of(const struct tg_rank_totals *rank)
{
    return rank->busy[TG_HOST_WORK] + rank->busy[TG_GPU_WORK];
}

/* Returns the master, or TG_NONE. The hub of a star of messages is a master if it answers each message before
 * it takes the next, or is mostly idle. A hub that works like the others, and only collects their results, is
 * their peer. */
static int find_master(const struct tg_component *component, const struct tg_activity_table *table,
                       const struct rank_topology *topology)
{
    const struct tg_ranks *ranks = &component->all.ranks;
    int hub = TG_NONE;
    size_t spokes = 0;
    int64_t least_work = INT64_MAX;
    for (size_t i = 0; i < ranks->count; i++) {
        int rank = ranks->items[i];
        if (topology[rank].partners == 1) {
            spokes++;
            least_work = TG_MIN(least_work, work_of(&table->ranks[rank]));
        } else if ((size_t)topology[rank].partners == ranks->count - 1) {
            hub = rank;
        }
    }
    if (hub == TG_NONE || spokes < 2 || spokes != ranks->count - 1)
        return TG_NONE;
    const struct tg_rank_totals *own = &table->ranks[hub];
    /* Not every send need be a reply, since a master may send each worker its first task unasked. */
    bool serves = own->replies >= 2 * (own->sends - own->replies) && own->replies > 0;
    return serves || 2 * work_of(own) < least_work ? hub : TG_NONE;
}

static void assign_roles(struct tg_component *component, const struct tg_activity_table *table,
                         struct rank_topology *topology)
{
    if (find_stages(component, table, topology))
        return;
    int master = find_master(component, table, topology);
    TG_APPEND(component->sets,
              (struct tg_peer_set){master == TG_NONE ? TG_ALL_ALIKE : TG_FARM_WORKERS, TG_NONE});
    for (size_t i = 0; i < component->all.ranks.count; i++)
        if (component->all.ranks.items[i] != master)
            TG_APPEND(component->sets.items[0].ranks, component->all.ranks.items[i]);
    if (master == TG_NONE)
        return;
    TG_APPEND(component->sets, (struct tg_peer_set){TG_MASTER, TG_NONE});
    TG_APPEND(component->sets.items[1].ranks, master);
}

static int64_t length_of(const struct tg_activity_table *table, const struct tg_ranks *ranks)
{
    int64_t length = 0;
    for (uint32_t recording = 0; recording <= table->trace->window_count; recording++) {
        int64_t longest = 0;
        for (size_t i = 0; i < ranks->count; i++) {
            const struct tg_recording_extent *extent = tg_extent_of(table, ranks->items[i], recording);
            longest = extent ? TG_MAX(longest, extent->times.end - extent->times.first) : longest;
        }
        length += longest;
    }
    return length;
}

void tg_find_peers(struct tg_peers *peers, const struct tg_activity_table *table)
{
    size_t world_size = (size_t)table->trace->world_size;
    *peers = (struct tg_peers){.set_of = tg_allocate(world_size, sizeof *peers->set_of),
                               .component_of = tg_allocate(world_size, sizeof *peers->component_of)};
    /* by a component's lowest rank: its index plus one */
    size_t *index_of_lowest = tg_allocate(world_size, sizeof *index_of_lowest);
    for (int rank = 0; rank < table->trace->world_size; rank++) {
        if (!table->ranks[rank].has_locations)
            continue;
        size_t *index = &index_of_lowest[table->ranks[rank].component];
        if (*index == 0)
            *index = TG_APPEND(peers->components, (struct tg_component){{TG_ALL_ALIKE, TG_NONE}}) + 1;
        peers->component_of[rank] = *index - 1;
        TG_APPEND(peers->components.items[*index - 1].all.ranks, rank);
    }
    struct rank_topology *topology = follow_messages(table);
    for (size_t index = 0; index < peers->components.count; index++) {
        struct tg_component *component = &peers->components.items[index];
        assign_roles(component, table, topology);
        component->length = length_of(table, &component->all.ranks);
        for (size_t set = 0; set < component->sets.count; set++)
            for (size_t i = 0; i < component->sets.items[set].ranks.count; i++)
                peers->set_of[component->sets.items[set].ranks.items[i]] = &component->sets.items[set];
    }
    free(topology);
    free(index_of_lowest);
}

void tg_peers_free(struct tg_peers *peers)
{
    for (size_t index = 0; index < peers->components.count; index++) {
        struct tg_component *component = &peers->components.items[index];
        for (size_t set = 0; set < component->sets.count; set++)
            free(component->sets.items[set].ranks.items);
        free(component->sets.items);
        free(component->all.ranks.items);
    }
    free(peers->components.items);
    free(peers->set_of);
    free(peers->component_of);
}
