#include "analysis/summary/traffic.h"

#include "analysis/summary/tally.h"

struct adder {
    struct tg_traffic *traffic;
    struct tg_map index; /* It gives a pair's index in its list, plus one. */
};

static void add_to_pair(struct tg_pair_volumes *pairs, struct tg_map *index,
                        const struct tg_pair_volume *more)
{
    uint64_t *entry = tg_map_add(index, (uint64_t)more->from << 32 | (uint32_t)more->to);
    if (*entry == 0)
        *entry = TG_APPEND(*pairs, (struct tg_pair_volume){more->from, more->to}) + 1;
    tg_volume_add(&pairs->items[*entry - 1].volume, &more->volume);
}

static void add_amount(struct tg_amount *amount, const struct tg_volume *more)
{
    amount->count += more->count;
    amount->bytes = tg_saturated_sum(amount->bytes, more->bytes);
}

static void add_message(void *context, const struct tg_pair_volume *message)
{
    struct adder *adder = context;
    struct tg_traffic *traffic = adder->traffic;
    const struct tg_volume *volume = &message->volume;
    int size_class = volume->bytes == 0 ? 0 : TG_SIZE_CLASSES - __builtin_clzll((uint64_t)volume->bytes);
    tg_volume_add(&traffic->total, volume);
    add_amount(&traffic->sizes[size_class], volume);
    if (message->from != TG_NONE)
        add_amount(&traffic->ranks[message->from].sent, volume);
    if (message->to != TG_NONE)
        add_amount(&traffic->ranks[message->to].received, volume);
    if (message->from != TG_NONE && message->to != TG_NONE)
        add_to_pair(&traffic->rank_pairs, &adder->index, message);
}

static void sum_by_host(struct tg_traffic *traffic, const struct tg_trace *trace)
{
    int *host_of = tg_allocate((size_t)trace->world_size, sizeof *host_of);
    for (int rank = 0; rank < trace->world_size; rank++) {
        const struct tg_rank_note *note = trace->ranks[rank].note;
        host_of[rank] = note && note->host[0] ? (int)tg_names_add(&traffic->hosts, note->host) : TG_NONE;
    }
    struct tg_map index = {0};
    for (size_t i = 0; i < traffic->rank_pairs.count; i++) {
        const struct tg_pair_volume *ranks = &traffic->rank_pairs.items[i];
        struct tg_pair_volume hosts = {host_of[ranks->from], host_of[ranks->to], ranks->volume};
        if (hosts.from != TG_NONE && hosts.to != TG_NONE)
            add_to_pair(&traffic->host_pairs, &index, &hosts);
    }
    tg_map_free(&index);
    free(host_of);
}

static int most_bytes_first(const void *left, const void *right)
{
    const struct tg_pair_volume *a = left, *b = right;
    return a->volume.bytes != b->volume.bytes   ? TG_COMPARE(b->volume.bytes, a->volume.bytes)
           : a->volume.count != b->volume.count ? TG_COMPARE(b->volume.count, a->volume.count)
           : a->from != b->from                 ? TG_COMPARE(a->from, b->from)
                                                : TG_COMPARE(a->to, b->to);
}

static void keep_largest(struct tg_pair_volumes *pairs)
{
    TG_SORT(*pairs, most_bytes_first);
    pairs->uncut_count = pairs->count;
    pairs->count = TG_MIN(pairs->count, (size_t)TG_MAX_PAIRS);
    TG_TRIM(*pairs);
}

void tg_sum_traffic(struct tg_traffic *traffic, const struct tg_matching *matching,
                    const struct tg_selection *selection)
{
    struct adder adder = {traffic};
    traffic->ranks = tg_allocate((size_t)matching->trace->world_size, sizeof *traffic->ranks);
    tg_for_each_message(matching, selection, add_message, &adder);
    tg_map_free(&adder.index);
    sum_by_host(traffic, matching->trace);
    keep_largest(&traffic->rank_pairs);
    keep_largest(&traffic->host_pairs);
}

void tg_traffic_free(struct tg_traffic *traffic)
{
    free(traffic->ranks);
    free(traffic->rank_pairs.items);
    free(traffic->host_pairs.items);
    tg_names_free(&traffic->hosts);
}
