#include "analysis/verdict/findings.h"

#include <math.h>
#include <string.h>

#include "analysis/verdict/changes.h"
#include "analysis/verdict/describe.h"
#include "analysis/verdict/detection.h"
#include "analysis/verdict/summed/mechanism.h"
#include "analysis/verdict/summed/replay.h"
#include "analysis/verdict/why/explain.h"
#include "analysis/verdict/why/mesh.h"
#include "analysis/verdict/why/tokens.h"

/* These are the indices of the first what-ifs, which every job has. */
enum {
    UNCHANGED,
    IDEAL_NETWORK,
    BALANCED_ON_IDEAL_NETWORK,
    BALANCED_WITH_NO_NETWORK,
};

/* An explanation takes memory for each cell of the table, so only this many findings get one. */
enum {
    MAX_EXPLAINED = 16
};

enum outcome {
    REJECTED,
    MINOR,
    ACCEPTED,
};

/* A candidate, the finding that it would be, and the indices of its what-ifs. */
struct entry {
    const struct tg_candidate *candidate;
    struct tg_finding finding;
    const struct tg_change
        /* `change` stands for the candidate in what-ifs that combine several. It is NULL if the candidate has
         * no part in those. */
        *change;
    size_t removed, balanced, all_but_this;
    enum outcome outcome;
};

struct evaluation {
    const struct tg_activity_table *table;
    const struct tg_peers *peers;
    const struct tg_parameters *parameters;
    TG_ARRAY(struct entry) entries;
    struct tg_what_ifs what_ifs;
    size_t all; /* the index of the what-if that has every entry's `change` */
};

static size_t add_what_if(struct evaluation *evaluation, const struct tg_change *change,
                          enum tg_network network)
{
    size_t index = TG_APPEND(evaluation->what_ifs, (struct tg_what_if){.network = network});
    if (change)
        TG_APPEND(evaluation->what_ifs.items[index].changes, change);
    return index;
}

/* Returns the index of the what-if that has the change of every entry but `left_out`. It is added only if it
 * does not exist yet. */
static size_t add_what_if_of_all(struct evaluation *evaluation, const struct entry *left_out)
{
    struct tg_what_if wanted = {0};
    for (size_t i = 0; i < evaluation->entries.count; i++)
        if (evaluation->entries.items[i].change && &evaluation->entries.items[i] != left_out)
            TG_APPEND(wanted.changes, evaluation->entries.items[i].change);
    for (size_t i = 0; i < evaluation->what_ifs.count; i++) {
        const struct tg_what_if *known = &evaluation->what_ifs.items[i];
        if (known->network == TG_RECORDED_NETWORK && known->changes.count == wanted.changes.count &&
            (wanted.changes.count == 0 || memcmp(known->changes.items, wanted.changes.items,
                                                 wanted.changes.count * sizeof *wanted.changes.items) == 0)) {
            free(wanted.changes.items);
            return i;
        }
    }
    return TG_APPEND(evaluation->what_ifs, wanted);
}

static void add_what_ifs_of_all(struct evaluation *evaluation)
{
    evaluation->all = add_what_if_of_all(evaluation, NULL);
    for (size_t i = 0; i < evaluation->entries.count; i++)
        evaluation->entries.items[i].all_but_this =
            add_what_if_of_all(evaluation, &evaluation->entries.items[i]);
}

static bool replay(struct evaluation *evaluation, struct tg_sections *sections)
{
    if (!evaluation->table->sums)
        return tg_replay_what_ifs(&evaluation->what_ifs, sections, evaluation->table, evaluation->peers);
    tg_replay_on_table(&evaluation->what_ifs, evaluation->table, evaluation->peers);
    return true;
}

static int64_t length_if(const struct evaluation *evaluation, size_t what_if, const bool *components)
{
    return tg_length_if(&evaluation->what_ifs.items[what_if], evaluation->table, evaluation->peers,
                        components);
}

static double gain_in(const struct evaluation *evaluation, size_t what_if, const bool *components)
{
    int64_t before = length_if(evaluation, UNCHANGED, components);
    return (double)(before - length_if(evaluation, what_if, components)) / (double)TG_MAX(before, 1);
}

/* Components never communicate with each other, and are like separate jobs, so a gain is a share of the
 * run of the entry's component. */
static double gain_of(const struct evaluation *evaluation, const struct entry *entry, size_t what_if)
{
    bool *components = tg_allocate(evaluation->peers->components.count, sizeof *components);
    components[entry->candidate->component] = true;
    double gain = gain_in(evaluation, what_if, components);
    free(components);
    return gain;
}

/* Returns what fixing this entry would gain once all the others are fixed. */
static double gain_if_last(const struct evaluation *evaluation, const struct entry *entry)
{
    return fmax(gain_of(evaluation, entry, evaluation->all) - gain_of(evaluation, entry, entry->all_but_this),
                0);
}

/* Returns the gain as a share of the time against which the entry is judged. */
static double as_judged(const struct evaluation *evaluation, const struct entry *entry, double gain)
{
    return gain / tg_judged_share(&evaluation->table->rounds, entry->candidate->part);
}

/* Without steps or ranges, pauses that move from rank to rank cannot be told from the noise of the system. */
static bool may_be_system_noise(const struct evaluation *evaluation, const struct entry *entry)
{
    return entry->candidate->scope == TG_SCOPE_MOVING && !evaluation->table->periods.are_steps &&
           entry->finding.shares->activity == TG_NO_ANNOTATION;
}

static bool can_be_balanced(const struct evaluation *evaluation, const struct tg_candidate *candidate)
{
    return !candidate->is_rebalanced &&
           evaluation->peers->set_of[candidate->ranks.items[0]]->role != TG_MASTER &&
           tg_subject_class(candidate->subject) != TG_TRANSFER;
}

/* Whether the candidate is judged by its balanced gain, which is the smaller. It is wherever nothing suggests
 * that the extra time could vanish: for a delay on most ranks, and for computing that takes only somewhat
 * longer. */
static bool is_judged_balanced(const struct evaluation *evaluation, const struct entry *entry)
{
    const struct tg_candidate *candidate = entry->candidate;
    if (!can_be_balanced(evaluation, candidate))
        return false;
    if (entry->finding.is_balanced || candidate->is_jitter || candidate->scope == TG_SCOPE_GRADED ||
        may_be_system_noise(evaluation, entry))
        return true;
    if (entry->finding.kind != TG_KIND_UNKNOWN || candidate->subject == TG_BEFORE_WINDOW)
        return false;
    bool is_most = candidate->scope != TG_SCOPE_MOVING &&
                   2 * candidate->ranks.count >
                       evaluation->peers->components.items[candidate->component].all.ranks.count;
    return is_most || (entry->finding.may_be_computing && !candidate->is_far_slower);
}

static void add_entry(struct evaluation *evaluation, const struct tg_candidate *candidate)
{
    struct entry entry = {candidate};
    tg_describe_shape(&entry.finding, candidate, evaluation->table, evaluation->parameters);
    tg_describe_cause(&entry.finding, candidate, evaluation->table, evaluation->peers,
                      evaluation->parameters);
    entry.removed = add_what_if(evaluation, &candidate->removed, TG_RECORDED_NETWORK);
    entry.balanced = add_what_if(evaluation, &candidate->balanced, TG_RECORDED_NETWORK);
    if (!candidate->is_jitter)
        entry.change = is_judged_balanced(evaluation, &entry) ? &candidate->balanced : &candidate->removed;
    TG_APPEND(evaluation->entries, entry);
}

static double gain_needed(const struct evaluation *evaluation, const struct entry *entry)
{
    const struct tg_parameters *parameters = evaluation->parameters;
    const struct tg_candidate *candidate = entry->candidate;
    if (tg_subject_class(candidate->subject) == TG_TRANSFER)
        return candidate->link.from == TG_NONE ? parameters->jitter_gain : parameters->min_gain;
    if (may_be_system_noise(evaluation, entry))
        return parameters->jitter_gain;
    if (candidate->scope == TG_SCOPE_MOVING)
        return entry->finding.may_be_computing && !candidate->is_far_slower ? parameters->jitter_gain
                                                                            : parameters->moving_gain;
    bool is_plain = candidate->in_most_periods && entry->finding.periods.count >= TG_MIN_TREND_PERIODS &&
                    candidate->beyond_noise >= parameters->explains && candidate->is_far_slower &&
                    candidate->peers_are_faster && candidate->is_charged &&
                    entry->finding.shares->activity != TG_NO_ANNOTATION &&
                    candidate->subject != TG_BEFORE_WINDOW;
    return is_plain ? parameters->plain_gain : parameters->min_gain;
}

/* One delay can hide another, so a candidate counts if its fix gains enough either alone or after all the
 * others. */
static void judge(const struct evaluation *evaluation, struct entry *entry)
{
    const struct tg_parameters *parameters = evaluation->parameters;
    const struct tg_candidate *candidate = entry->candidate;
    struct tg_finding *finding = &entry->finding;
    finding->gain_if_removed = fmax(gain_of(evaluation, entry, entry->removed), 0);
    finding->gain_if_balanced = fmax(gain_of(evaluation, entry, entry->balanced), 0);

    double gain = as_judged(evaluation, entry,
                            is_judged_balanced(evaluation, entry) ? finding->gain_if_balanced
                                                                  : finding->gain_if_removed);
    if (candidate->is_jitter) {
        entry->outcome = gain >= parameters->jitter_gain && !candidate->is_rebalanced ? ACCEPTED : REJECTED;
        return;
    }
    double alone = gain;
    finding->gain_if_last = gain_if_last(evaluation, entry);
    gain = fmax(gain, as_judged(evaluation, entry, finding->gain_if_last));
    double needed = gain_needed(evaluation, entry);
    /* Nobody waits for a hidden delay, so only showing in enough periods proves that it is no accident. */
    bool may_hide = finding->periods.count >= TG_MIN_TREND_PERIODS || candidate->is_charged;
    if ((may_hide ? gain : alone) * candidate->beyond_noise >= needed)
        entry->outcome = ACCEPTED;
    else if (gain * candidate->beyond_noise >= parameters->minor_gain)
        entry->outcome = MINOR;
}

static bool may_be_the_same(const struct tg_candidate *jitter, const struct tg_candidate *other)
{
    return tg_is_diffuse(other->scope) || (!tg_is_diffuse(jitter->scope) && other->ranks.count == 1 &&
                                           other->ranks.items[0] == jitter->ranks.items[0]);
}

/* A jitter candidate includes the moving and graded delays of its class, so both must not be reported. If
 * those explain most of its gain they are kept, and otherwise the jitter is. Those that are judged as jitter
 * is judged may explain it even if they are minor. */
static void choose_jitter_or_diffuse(struct evaluation *evaluation, struct entry *jitter)
{
    double explained = 0;
    for (int pass = 0; pass < 2 && jitter->outcome == ACCEPTED; pass++) {
        for (struct entry *other = evaluation->entries.items; other <= &TG_LAST(evaluation->entries);
             other++) {
            if (other == jitter || other->candidate->component != jitter->candidate->component ||
                !may_be_the_same(jitter->candidate, other->candidate) ||
                other->candidate->part != jitter->candidate->part ||
                tg_subject_class(other->candidate->subject) != tg_subject_class(jitter->candidate->subject))
                continue;
            if (pass == 1)
                other->outcome = REJECTED;
            else if (other->outcome == ACCEPTED ||
                     (other->outcome == MINOR && may_be_system_noise(evaluation, other)))
                explained += other->finding.gain_if_removed;
        }
        if (explained >= evaluation->parameters->most * jitter->finding.gain_if_removed)
            jitter->outcome = REJECTED;
    }
}

/* The waiting that is charged to a cell is divided among the entries there, in proportion to their extra
 * time. */
static void share_costs(struct evaluation *evaluation)
{
    const struct tg_activity_table *table = evaluation->table;
    int64_t *claimed = tg_allocate(table->cells.count, sizeof *claimed);
    for (int pass = 0; pass < 2; pass++) {
        for (size_t index = 0; index < evaluation->entries.count; index++) {
            struct entry *entry = &evaluation->entries.items[index];
            for (size_t i = 0; entry->outcome != REJECTED && i < entry->candidate->extra.count; i++) {
                struct tg_time_removed extra = entry->candidate->extra.items[i];
                if (pass == 0)
                    claimed[extra.cell] += extra.time;
                else
                    entry->finding.cost += llround((double)table->cells.items[extra.cell].cost *
                                                   (double)extra.time / (double)claimed[extra.cell]);
            }
        }
    }
    free(claimed);
}

/* Rejects a component's findings if ranks hardly wait for them. Delays on different ranks can cancel out and
 * hold nobody up, although fixing all of them would shorten the run. */
static void reject_unless_ranks_wait(struct evaluation *evaluation, size_t component)
{
    int64_t cost = 0;
    for (size_t i = 0; i < evaluation->entries.count; i++) {
        const struct entry *entry = &evaluation->entries.items[i];
        if (entry->candidate->component == component && entry->outcome == ACCEPTED)
            cost += entry->candidate->is_rebalanced ? entry->candidate->total : entry->finding.cost;
    }
    if ((double)cost >= evaluation->parameters->minor_gain *
                            tg_judged_length(evaluation->table,
                                             &evaluation->peers->components.items[component], TG_MAIN_PART))
        return;
    for (size_t i = 0; i < evaluation->entries.count; i++) {
        struct entry *entry = &evaluation->entries.items[i];
        if (entry->candidate->component == component &&
            (entry->outcome == ACCEPTED || entry->finding.cost == 0))
            entry->outcome = REJECTED;
    }
}

/* Where only NCCL's kernels were recorded, one delay casts shadows. Its rank seems to do more between those
 * kernels, since the others work while they wait. And the others seem to be slow wherever they wait unseen,
 * though curing that alone gains nothing. */
static void reject_shadows(struct evaluation *evaluation, const struct entry *delay)
{
    for (size_t i = 0; i < evaluation->entries.count; i++) {
        struct entry *other = &evaluation->entries.items[i];
        int rank = other->candidate->ranks.items[0];
        bool is_own = other->finding.shares->activity == TG_UNRECORDED_WORK &&
                      tg_has_rank(&delay->candidate->ranks, rank);
        if (other != delay && evaluation->table->ranks[rank].lacks_gpu_work &&
            other->finding.gain_if_removed <= delay->finding.gain_if_removed &&
            (is_own || other->finding.gain_if_removed < evaluation->parameters->minor_gain))
            other->outcome = REJECTED;
    }
}

static void decide(struct evaluation *evaluation)
{
    for (size_t i = 0; i < evaluation->entries.count; i++)
        judge(evaluation, &evaluation->entries.items[i]);
    for (size_t i = 0; i < evaluation->entries.count; i++)
        if (evaluation->entries.items[i].candidate->is_jitter)
            choose_jitter_or_diffuse(evaluation, &evaluation->entries.items[i]);
    for (size_t i = 0; i < evaluation->entries.count; i++)
        if (evaluation->entries.items[i].outcome == ACCEPTED)
            reject_shadows(evaluation, &evaluation->entries.items[i]);
    share_costs(evaluation);
    for (size_t component = 0; component < evaluation->peers->components.count; component++)
        reject_unless_ranks_wait(evaluation, component);
}

static int greatest_delay_first(const void *left, const void *right)
{
    const struct tg_finding *a = ((const struct tg_delay *)left)->finding,
                            *b = ((const struct tg_delay *)right)->finding;
    return TG_COMPARE(b->gain_if_removed + b->gain_if_last, a->gain_if_removed + a->gain_if_last);
}

static bool explain(struct evaluation *evaluation, struct tg_sections *sections)
{
    TG_ARRAY(struct tg_delay) delays = {0};
    for (size_t i = 0; i < evaluation->entries.count; i++) {
        struct entry *entry = &evaluation->entries.items[i];
        if (entry->outcome != REJECTED)
            TG_APPEND(delays, (struct tg_delay){entry->candidate, &entry->finding});
    }
    TG_SORT(delays, greatest_delay_first);
    size_t count = TG_MIN(delays.count, MAX_EXPLAINED);
    bool read = true;
    if (evaluation->table->sums)
        for (size_t i = 0; read && i < count; i++)
            read = tg_explain_by_sums(delays.items[i], &sections->selection, evaluation->table,
                                      evaluation->peers);
    else
        read = tg_explain_delays(delays.items, count, sections, evaluation->table, evaluation->peers) &&
               tg_explain_by_tokens(delays.items, count, sections, evaluation->table, evaluation->peers);
    free(delays.items);
    return read;
}

/* Work cannot vanish, so it gets the balanced gain wherever there are peers to take it on. */
static void choose_gains(struct evaluation *evaluation)
{
    for (size_t i = 0; i < evaluation->entries.count; i++) {
        struct entry *entry = &evaluation->entries.items[i];
        const struct tg_explanation *why = &entry->finding.why;
        if ((why->mechanism == TG_COMPUTING || why->tokens.module) &&
            can_be_balanced(evaluation, entry->candidate))
            entry->finding.is_balanced = true;
        entry->change = entry->finding.is_balanced ? &entry->candidate->balanced : &entry->candidate->removed;
        entry->change = entry->outcome == ACCEPTED ? entry->change : NULL;
    }
}

/* A finding may have been accepted for its gain after other candidates that were then rejected. Makes such
 * findings minor, and returns whether there were any. */
static bool demote_hidden_findings(struct evaluation *evaluation)
{
    bool demoted = false;
    for (size_t i = 0; i < evaluation->entries.count; i++) {
        struct entry *entry = &evaluation->entries.items[i];
        double needed = entry->candidate->is_charged ? evaluation->parameters->plain_gain
                                                     : evaluation->parameters->min_gain;
        if (entry->outcome == ACCEPTED &&
            as_judged(evaluation, entry,
                      fmax(entry->finding.gain_if_removed, gain_if_last(evaluation, entry))) < needed) {
            entry->outcome = MINOR;
            entry->change = NULL;
            demoted = true;
        }
    }
    return demoted;
}

static int greatest_gain_first(const void *left, const void *right)
{
    const struct tg_finding *a = left, *b = right;
    if (tg_gain_of(a) != tg_gain_of(b))
        return TG_COMPARE(tg_gain_of(b), tg_gain_of(a));
    if (a->gain_if_last != b->gain_if_last)
        return TG_COMPARE(b->gain_if_last, a->gain_if_last);
    return a->ranks.items[0] != b->ranks.items[0] ? TG_COMPARE(a->ranks.items[0], b->ranks.items[0])
                                                  : strcmp(a->cause, b->cause);
}

static void fill_verdict(struct evaluation *evaluation, struct tg_verdict *verdict)
{
    bool *components = tg_allocate(evaluation->peers->components.count, sizeof *components);
    for (size_t i = 0; i < evaluation->entries.count; i++) {
        struct entry *entry = &evaluation->entries.items[i];
        if (entry->outcome == REJECTED)
            continue;
        tg_describe_ranks(&entry->finding, entry->candidate, evaluation->table, evaluation->parameters);
        if (entry->outcome == ACCEPTED) {
            components[entry->candidate->component] = true;
            entry->finding.gain_if_last = gain_if_last(evaluation, entry);
            TG_APPEND(verdict->findings, entry->finding);
        } else {
            TG_APPEND(verdict->minor, entry->finding);
        }
        entry->finding = (struct tg_finding){0};
    }
    TG_SORT(verdict->findings, greatest_gain_first);
    TG_SORT(verdict->minor, greatest_gain_first);
    verdict->gain_of_all = fmax(gain_in(evaluation, evaluation->all, components), 0);
    free(components);
}

/* Estimates the component's run on an ideal network, less the waiting that its findings cause. */
static int64_t length_without_findings(const struct evaluation *evaluation, size_t component,
                                       const bool *components)
{
    int64_t length = length_if(evaluation, IDEAL_NETWORK, components), work = 0;
    for (size_t index = 0; index < evaluation->entries.count; index++) {
        const struct entry *entry = &evaluation->entries.items[index];
        if (!entry->change || entry->candidate->component != component)
            continue;
        /* The ideal network has removed this delay already, and its part of the gain cannot be separated. */
        if (tg_subject_class(entry->candidate->subject) == TG_TRANSFER)
            return length;
        for (size_t i = 0; i < entry->change->count; i++)
            work += entry->change->items[i].subject == TG_BEFORE_WINDOW ? 0 : entry->change->items[i].time;
    }
    int64_t saved =
        length_if(evaluation, UNCHANGED, components) - length_if(evaluation, evaluation->all, components);
    return length - saved + work / (int64_t)evaluation->peers->components.items[component].all.ranks.count;
}

/* Returns the waiting that is due to the order of the ranks' work: what remains with balanced work on an
 * ideal network, unless fixing the findings would end it too. Workers that wait for their master do not
 * count. */
static int64_t serialised_time(const struct evaluation *evaluation)
{
    const struct tg_peers *peers = evaluation->peers;
    bool *components = tg_allocate(peers->components.count, sizeof *components);
    int64_t time = 0;
    for (size_t index = 0; index < peers->components.count; index++) {
        const struct tg_component *component = &peers->components.items[index];
        components[index] = true;
        int64_t waiting = TG_MIN(length_if(evaluation, BALANCED_ON_IDEAL_NETWORK, components),
                                 length_without_findings(evaluation, index, components)) -
                          length_if(evaluation, BALANCED_WITH_NO_NETWORK, components);
        components[index] = false;
        if (component->sets.items->role != TG_FARM_WORKERS)
            time += TG_MAX(waiting, 0) * (int64_t)component->all.ranks.count;
    }
    free(components);
    return time;
}

bool tg_evaluate_candidates(struct tg_verdict *verdict, struct tg_ideal_lengths *ideal,
                            struct tg_sections *sections, const struct tg_activity_table *table,
                            const struct tg_peers *peers, const struct tg_parameters *parameters)
{
    struct evaluation evaluation = {table, peers, parameters};
    struct tg_candidates candidates = {0};
    struct tg_change all_balanced = tg_balance_all_work(table, peers);
    tg_find_candidates(&candidates, table, peers, parameters);
    add_what_if(&evaluation, NULL, TG_RECORDED_NETWORK);
    add_what_if(&evaluation, NULL, TG_IDEAL_NETWORK);
    add_what_if(&evaluation, &all_balanced, TG_IDEAL_NETWORK);
    add_what_if(&evaluation, &all_balanced, TG_NO_NETWORK);
    for (size_t i = 0; i < candidates.count; i++)
        add_entry(&evaluation, &candidates.items[i]);
    add_what_ifs_of_all(&evaluation);
    bool read = replay(&evaluation, sections);
    if (read)
        decide(&evaluation);
    read = read && explain(&evaluation, sections);
    choose_gains(&evaluation);
    for (bool changed = true; read && changed; changed = read && demote_hidden_findings(&evaluation)) {
        add_what_ifs_of_all(&evaluation);
        read = replay(&evaluation, sections);
    }
    if (read) {
        fill_verdict(&evaluation, verdict);
        verdict->replayed_length = length_if(&evaluation, UNCHANGED, NULL);
        ideal->ideal_network = length_if(&evaluation, IDEAL_NETWORK, NULL);
        ideal->serialised = serialised_time(&evaluation);
        read = tg_find_coordinates(verdict, sections->trace, &sections->selection);
    }
    for (size_t i = 0; i < candidates.count; i++) {
        tg_finding_free(&evaluation.entries.items[i].finding);
        tg_candidate_free(&candidates.items[i]);
    }
    free(candidates.items);
    free(all_balanced.items);
    free(evaluation.entries.items);
    tg_what_ifs_free(&evaluation.what_ifs);
    return read;
}
