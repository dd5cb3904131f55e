#include "analysis/verdict/why/functions.h"

#include <math.h>
#include <string.h>

/* A function is named only if its extra time rests on this many samples. */
#define MIN_SAMPLES 4

void tg_add_stack(struct tg_stack_sums *sums, uint32_t node, const struct tg_place *const *stack,
                  size_t depth, enum tg_sample_state state, enum tg_side side, double weight)
{
    uint64_t key = tg_hash_mix(node, state);
    for (size_t i = 0; i < depth; i++)
        key = tg_hash_mix(key, stack[i]->line);
    uint64_t *entry = tg_map_add(&sums->index, key);
    if (*entry == 0) {
        *entry = TG_APPEND(sums->each, (struct tg_stack_sum){node, sums->lines.count, state}) + 1;
        for (size_t i = depth; i-- > 0;)
            TG_APPEND(sums->lines, stack[i]->line);
    }
    struct tg_sampled_time *sampled = &sums->each.items[*entry - 1].sampled;
    sampled->time[side] += weight;
    sampled->squares[side] += weight * weight;
    sampled->own_samples += side == TG_OWN_SIDE ? 1 : 0;
}

void tg_scale_blocked_stacks(struct tg_stack_sums *sums, enum tg_side side, double factor)
{
    for (size_t i = 0; i < sums->each.count; i++) {
        if (sums->each.items[i].state == TG_RUNNING)
            continue;
        sums->each.items[i].sampled.time[side] *= factor;
        sums->each.items[i].sampled.squares[side] *= factor * factor;
    }
}

void tg_stack_sums_free(struct tg_stack_sums *sums)
{
    free(sums->each.items);
    free(sums->lines.items);
    tg_map_free(&sums->index);
}

char *tg_location_of(const char *file, uint32_t line)
{
    return file[0] && line > 0 ? tg_format("%s:%" PRIu32, basename(file), line) : NULL;
}

struct search {
    const struct tg_call_tree *tree;
    TG_ARRAY(const struct tg_stack_sum *) stacks; /* Only those that fit the mechanism and the path so far. */
    double needed;
    struct tg_sampled_time all; /* This sums the stacks that fit the mechanism. */
    double unsampled;           /* It is infinite where the late ranks' time without a stack is unknown. */
    bool takes_stripped;
    bool *is_on_path; /* The index is a function's name. */
};

static bool fits(enum tg_mechanism mechanism, enum tg_sample_state state)
{
    if (mechanism == TG_COMPUTING || mechanism == TG_COLLECTING_GARBAGE)
        return state == TG_RUNNING;
    if (mechanism == TG_FILE_IO)
        return state != TG_BLOCKED;
    return mechanism != TG_BLOCKING_CALL || state == TG_BLOCKED;
}

/* A comprehension or a lambda, and a function of stripped code, are better known by their callers. */
static bool can_be_named(const struct search *search, const struct tg_call_node *node)
{
    const char *name = tg_names_get(&search->tree->names, node->function);
    return node->owner == TG_OWN_CODE && (node->has_a_symbol || search->takes_stripped) &&
           (name[0] != '<' || strcmp(name, "<module>") == 0);
}

/* A library may have a function of the same name, as each of PyTorch's modules has a `forward`. */
static bool is_call_of(const struct tg_call_node *node, uint32_t function)
{
    return node->function == function && node->owner == TG_OWN_CODE;
}

static double extra_of(const struct tg_sampled_time *sampled)
{
    return sampled->time[TG_OWN_SIDE] - sampled->time[TG_PEERS_SIDE];
}

static void add(struct tg_sampled_time *sum, const struct tg_sampled_time *part)
{
    for (int side = 0; side < TG_SIDE_COUNT; side++) {
        sum->time[side] += part->time[side];
        sum->squares[side] += part->squares[side];
    }
    sum->own_samples += part->own_samples;
}

/* The error is that of a function in which the late ranks spent no more time than their peers. */
static bool stands_out(const struct tg_sampled_time *sampled)
{
    if (sampled->own_samples < MIN_SAMPLES)
        return false;
    double if_alike =
        sampled->squares[TG_OWN_SIDE] * sampled->time[TG_PEERS_SIDE] / sampled->time[TG_OWN_SIDE];
    return extra_of(sampled) >= TG_MIN_STANDARD_ERRORS * sqrt(if_alike + sampled->squares[TG_PEERS_SIDE]);
}

/* A function's time with its callees', and that in its own lines. The latter may stand out where the former
 * is lost in a callee that all ranks have. */
struct function_sums {
    struct tg_sampled_time whole, own_lines;
    size_t counted_in; /* This is the last stack that had it, counted from 1. */
};

/* Sums each function's time over the stacks, counting only its calls within the function `outer`. Without an
 * outer function all calls count. The caller frees the result, whose index is a function's name. */
static struct function_sums *sum_by_function(const struct search *search, uint32_t outer)
{
    const struct tg_call_node *nodes = search->tree->nodes.items;
    struct function_sums *sums = tg_allocate(search->tree->names.offsets.count, sizeof *sums);
    for (size_t i = 0; i < search->stacks.count; i++) {
        bool is_innermost = true;
        for (uint32_t node = search->stacks.items[i]->node; node != 0 && !is_call_of(&nodes[node], outer);
             node = nodes[node].caller) {
            struct function_sums *sum = &sums[nodes[node].function];
            if (!can_be_named(search, &nodes[node]) || sum->counted_in == i + 1)
                continue;
            add(&sum->whole, &search->stacks.items[i]->sampled);
            if (is_innermost)
                add(&sum->own_lines, &search->stacks.items[i]->sampled);
            sum->counted_in = i + 1;
            is_innermost = false;
        }
    }
    return sums;
}

/* A function that holds nearly all samples on both sides stands out late. But the delay is known to lie
 * somewhere, and too few samples may lie elsewhere for half of it to be there. */
static bool leaves_no_room(const struct search *search, const struct tg_sampled_time *sampled)
{
    const struct tg_sampled_time *all = &search->all;
    double variance = search->needed * all->squares[TG_OWN_SIDE] / all->time[TG_OWN_SIDE];
    for (int side = 0; side < TG_SIDE_COUNT; side++)
        variance += all->squares[side] - sampled->squares[side];
    return extra_of(all) - extra_of(sampled) + search->unsampled + TG_MIN_STANDARD_ERRORS * sqrt(variance) <
           search->needed;
}

/* Returns how clearly this time holds the delay, or 0 if it does not. */
static double contrast_of(const struct search *search, const struct tg_sampled_time *sampled)
{
    if (extra_of(sampled) < search->needed || !(stands_out(sampled) || leaves_no_room(search, sampled)))
        return 0;
    return extra_of(sampled) / sqrt(sampled->squares[TG_OWN_SIDE] + sampled->squares[TG_PEERS_SIDE]);
}

/* Returns the function within `outer` that holds the needed time most clearly, or 0. That is the tree's empty
 * name. */
static uint32_t find_inner(const struct search *search, uint32_t outer)
{
    struct function_sums *sums = sum_by_function(search, outer);
    uint32_t best = 0;
    double greatest = 0;
    for (uint32_t function = 1; function < search->tree->names.offsets.count; function++) {
        double contrast =
            fmax(contrast_of(search, &sums[function].whole), contrast_of(search, &sums[function].own_lines));
        if (!search->is_on_path[function] && contrast > greatest) {
            best = function;
            greatest = contrast;
        }
    }
    free(sums);
    return best;
}

/* Returns the innermost node of the stack that is a call of this function, or 0. `depth` counts those within
 * it. */
static uint32_t call_in(const struct tg_call_tree *tree, const struct tg_stack_sum *stack, uint32_t function,
                        size_t *depth)
{
    uint32_t node = stack->node;
    for (*depth = 0; node != 0 && !is_call_of(&tree->nodes.items[node], function); ++*depth)
        node = tree->nodes.items[node].caller;
    return node;
}

static void keep_calls_of(struct search *search, uint32_t function)
{
    size_t kept = 0, depth;
    for (size_t i = 0; i < search->stacks.count; i++)
        if (call_in(search->tree, search->stacks.items[i], function, &depth))
            search->stacks.items[kept++] = search->stacks.items[i];
    search->stacks.count = kept;
    search->is_on_path[function] = true;
}

/* Returns the key with the largest sum, or 0 if none is above 0. It frees the map. */
static uint64_t take_heaviest(struct tg_map *sums, int64_t *sum)
{
    uint64_t heaviest = 0;
    *sum = 0;
    for (size_t i = 0; i < sums->capacity; i++) {
        int64_t value = sums->slots[i].used ? (int64_t)sums->slots[i].value : 0;
        heaviest = value > *sum ? sums->slots[i].key : heaviest;
        *sum = TG_MAX(*sum, value);
    }
    tg_map_free(sums);
    return heaviest;
}

static void add_extra(struct tg_map *sums, uint64_t key, const struct tg_stack_sum *stack)
{
    *tg_map_add(sums, key) += (uint64_t)llround(extra_of(&stack->sampled));
}

static void locate(struct tg_explanation *why, const struct search *search, const struct tg_stack_sums *sums,
                   uint32_t function)
{
    struct tg_map by_node = {0}, by_line = {0};
    const struct tg_call_node *nodes = search->tree->nodes.items;
    for (size_t i = 0, depth; i < search->stacks.count; i++)
        add_extra(&by_node, call_in(search->tree, search->stacks.items[i], function, &depth),
                  search->stacks.items[i]);
    int64_t extra, of_line;
    why->function = (uint32_t)take_heaviest(&by_node, &extra);
    for (size_t i = 0, depth; i < search->stacks.count; i++) {
        const struct tg_stack_sum *stack = search->stacks.items[i];
        if (nodes[call_in(search->tree, stack, function, &depth)].file == nodes[why->function].file)
            add_extra(&by_line, sums->lines.items[stack->first_line + depth], stack);
    }
    uint32_t line = (uint32_t)take_heaviest(&by_line, &of_line);
    why->location =
        tg_location_of(tg_names_get(&why->tree.names, why->tree.nodes.items[why->function].file), line);

    for (uint32_t next = why->function; next != 0;) {
        why->innermost = next;
        struct tg_map by_callee = {0};
        for (size_t i = 0; i < search->stacks.count; i++)
            for (uint32_t node = search->stacks.items[i]->node; node > next;
                 node = why->tree.nodes.items[node].caller)
                if (why->tree.nodes.items[node].caller == next)
                    add_extra(&by_callee, node, search->stacks.items[i]);
        int64_t of_callee;
        next = (uint32_t)take_heaviest(&by_callee, &of_callee);
        /* A callee that could be named has not been, so the samples do not suffice for it. */
        const struct tg_call_node *callee = &why->tree.nodes.items[next];
        next = 2 * of_callee > extra && !(callee->has_a_symbol && can_be_named(search, callee)) ? next : 0;
    }
}

/* Every delay lies within the program's entry point, so that is an answer only for the time in its own lines.
 */
static bool is_only_the_entry(const struct search *search, uint32_t function)
{
    const struct tg_call_node *nodes = search->tree->nodes.items;
    double in_own_lines = 0;
    for (size_t i = 0, depth; i < search->stacks.count; i++) {
        uint32_t call = call_in(search->tree, search->stacks.items[i], function, &depth), inner = 0;
        for (uint32_t node = search->stacks.items[i]->node; node != 0; node = nodes[node].caller) {
            bool is_other = nodes[node].function != function && can_be_named(search, &nodes[node]);
            if (is_other && node < call &&
                strcmp(tg_names_get(&search->tree->names, nodes[node].function), "main") != 0)
                return false;
            inner = is_other && node > call ? node : inner;
        }
        in_own_lines += inner ? 0 : extra_of(&search->stacks.items[i]->sampled);
    }
    return in_own_lines < search->needed;
}

static uint32_t descend(struct search *search, uint32_t function)
{
    for (uint32_t inner; (inner = find_inner(search, function)) != 0; function = inner)
        keep_calls_of(search, inner);
    return function;
}

bool tg_find_function(struct tg_explanation *why, const struct tg_stack_sums *sums, double extra)
{
    struct search search = {&why->tree, .needed = extra / 2,
                            .is_on_path = tg_allocate(why->tree.names.offsets.count, sizeof(bool))};
    for (size_t i = 0; extra > 0 && i < sums->each.count; i++) {
        if (!fits(why->mechanism, sums->each.items[i].state))
            continue;
        TG_APPEND(search.stacks, &sums->each.items[i]);
        add(&search.all, &sums->each.items[i].sampled);
    }
    search.unsampled =
        why->mechanism == TG_COMPUTING ? fmax(sums->cpu_time - search.all.time[TG_OWN_SIDE], 0) : INFINITY;
    uint32_t function = descend(&search, 0);
    /* An offset in stripped code is better than nothing, since it can be resolved later. */
    search.takes_stripped = true;
    if (function == 0 || is_only_the_entry(&search, function))
        function = descend(&search, function);
    if (function != 0 && !is_only_the_entry(&search, function))
        locate(why, &search, sums, function);
    free(search.stacks.items);
    free(search.is_on_path);
    return why->function != 0 || stands_out(&search.all);
}
