#include "analysis/verdict/why/tokens.h"

#include <math.h>
#include <string.h>

#include "analysis/known_names.h"
#include "analysis/verdict/describe.h"
#include "analysis/verdict/why/phases.h"

/* Each module takes memory for each cell, so later ones than these are passed over. */
enum {
    MAX_MODULES = 16
};

struct inquiry {
    struct tg_delay delay;
    double *weights; /* See tg_weigh_cells. */
    struct tg_token_counts counts;
    const double *tokens; /* Those of the module that differs most, or NULL if none does enough. */
    double *in_model;     /* By cell: the subject's time that is the model's work. */
};

struct reader {
    const struct tg_activity_table *table;
    const struct tg_peers *peers;
    int rank;
    struct tg_names modules;
    double *tokens[MAX_MODULES];         /* By module and then by cell. They are NAN where unknown. */
    TG_ARRAY(struct tg_interval) passes; /* The rank's forward and backward passes in one section. */
};

/* Tokens cannot explain time that the samples or the launches put down to something else. */
static bool may_be_work(const struct tg_delay *delay)
{
    const struct tg_explanation *why = &delay->finding->why;
    if (why->range && (tg_is_input(why->range) || strcmp(why->range, "checkpoint") == 0))
        return false;
    return tg_is_work_class(tg_subject_class(delay->candidate->subject)) &&
           !delay->candidate->is_rebalanced &&
           (why->mechanism == TG_NO_MECHANISM || why->mechanism == TG_COMPUTING ||
            why->mechanism == TG_BLOCKING_CALL);
}

static bool count_tokens(void *context, const struct tg_item *item)
{
    struct reader *reader = context;
    const struct tg_activity_table *table = reader->table;
    const struct tg_arg *tokens = tg_find_arg(item->batch, item->event, TG_KEY_TOKENS, TG_ARG_INTEGER);
    const char *name = tg_text_argument(item, TG_KEY_MODULE);
    uint32_t period =
        tg_known_period_at(&table->periods, reader->rank, item->event->step, item->event->start);
    if (!tokens || tokens->value < 0 || !name || period == 0)
        return true;
    uint32_t module = tg_names_add(&reader->modules, name);
    if (module >= MAX_MODULES)
        return true;
    if (!reader->tokens[module]) {
        reader->tokens[module] = tg_allocate(table->cells.count, sizeof(double));
        for (size_t cell = 0; cell < table->cells.count; cell++)
            reader->tokens[module][cell] = NAN;
    }
    double *sum = &reader->tokens[module][tg_cell(&table->periods, period, reader->rank)];
    *sum = fmax(*sum, 0) + (double)tokens->value;
    return true;
}

struct mean {
    double sum, weight;
};

static void add_to(struct mean *mean, double value, double weight)
{
    if (isnan(value))
        return;
    mean->sum += value * weight;
    mean->weight += weight;
}

/* Returns NAN if nothing was added. */
static double value_of(struct mean mean)
{
    return mean.weight > 0 ? mean.sum / mean.weight : NAN;
}

/* Returns whether the late ranks have more of these tokens. Where the same ranks are always late, they must
 * have more than any peer, since a peer with as many would show that tokens are not the reason. */
static bool has_more(struct tg_token_counts *counts, const struct reader *reader,
                     const struct inquiry *inquiry, const double *tokens)
{
    const struct tg_periods *periods = &reader->table->periods;
    struct mean own = {0}, peers = {0};
    double most = 0;
    for (int rank = 0; rank < periods->world_size; rank++) {
        struct mean peer = {0};
        for (size_t period = 0; period < periods->numbers.count; period++) {
            size_t cell = tg_cell(periods, period, rank);
            double weight = inquiry->weights[cell];
            add_to(weight > 0 ? &own : &peer, tokens[cell], fabs(weight));
        }
        peers = (struct mean){peers.sum + peer.sum, peers.weight + peer.weight};
        most = fmax(most, value_of(peer));
    }
    *counts = (struct tg_token_counts){value_of(own), value_of(peers)};
    double usual = tg_is_diffuse(inquiry->delay.candidate->scope) ? counts->peers : fmax(most, counts->peers);
    return peers.weight > 0 && counts->own > tg_default_parameters.more_work * usual;
}

static double ratio_of(double own, double peers)
{
    return own / (peers < 1 ? 1 : peers);
}

static void choose_module(struct inquiry *inquiry, const struct reader *reader)
{
    double greatest = 0;
    for (uint32_t module = 0; module < TG_MIN(reader->modules.offsets.count, MAX_MODULES); module++) {
        struct tg_token_counts counts;
        if (!has_more(&counts, reader, inquiry, reader->tokens[module]) ||
            ratio_of(counts.own, counts.peers) <= greatest)
            continue;
        greatest = ratio_of(counts.own, counts.peers);
        free(inquiry->counts.module);
        inquiry->counts = counts;
        inquiry->counts.module = tg_format("%s", tg_names_get(&reader->modules, module));
        inquiry->tokens = reader->tokens[module];
    }
}

/* Passes on different threads may overlap, and are joined. */
static bool list_pass(void *context, const struct tg_item *item)
{
    struct reader *reader = context;
    if (strcmp(item->name, "forward") != 0 && strcmp(item->name, "backward") != 0)
        return true;
    struct tg_interval pass = {item->event->start, tg_event_end(item->event)};
    if (reader->passes.count > 0 && pass.first <= TG_LAST(reader->passes).end)
        TG_LAST(reader->passes).end = TG_MAX(TG_LAST(reader->passes).end, pass.end);
    else
        TG_APPEND(reader->passes, pass);
    return true;
}

static int64_t time_in_passes(const struct reader *reader, int64_t begin, int64_t end)
{
    const struct tg_interval *passes = reader->passes.items;
    int64_t time = 0;
    for (size_t i = TG_COUNT_UP_TO(passes, reader->passes.count, end, begin);
         i < reader->passes.count && passes[i].first < end; i++)
        time += TG_MIN(passes[i].end, end) - TG_MAX(passes[i].first, begin);
    return time;
}

/* The passes' own lengths would not do, since they hold the waits for other ranks. A GPU runs behind its
 * host, so all its work counts. */
static void add_model_time(struct inquiry *inquiry, const struct reader *reader,
                           const struct tg_job_graph *graph)
{
    uint32_t subject = inquiry->delay.candidate->subject;
    for (size_t at = graph->first_location[reader->rank]; at < graph->first_location[reader->rank + 1];
         at++) {
        const struct tg_location *location = &graph->locations.items[at];
        for (size_t i = 0; i < location->segments.count; i++) {
            const struct tg_segment *segment = &location->segments.items[i];
            int64_t begin = TG_MAX(segment->begin, graph->owned.first),
                    end = TG_MIN(segment->end, graph->owned.end);
            if (begin >= end || !tg_belongs_to(segment->activity, subject))
                continue;
            inquiry->in_model[tg_cell(&reader->table->periods, segment->period, reader->rank)] +=
                (double)(tg_subject_class(subject) == TG_GPU_WORK ? end - begin
                                                                  : time_in_passes(reader, begin, end));
        }
    }
}

static bool add_section(struct inquiry *inquiries, size_t count, struct reader *reader,
                        struct tg_sections *sections, size_t index)
{
    struct tg_selection selection = tg_section_selection(sections, index);
    bool read = tg_sections_load(sections, index, NULL), is_on_hosts = false;
    for (size_t i = 0; i < count; i++)
        is_on_hosts |=
            inquiries[i].tokens && tg_subject_class(inquiries[i].delay.candidate->subject) == TG_HOST_WORK;
    for (reader->rank = 0; read && reader->rank < sections->trace->world_size; reader->rank++) {
        reader->passes.count = 0;
        read =
            !is_on_hosts || tg_for_each_phase(sections->trace, &selection, reader->rank, list_pass, reader);
        for (size_t i = 0; i < count; i++)
            if (inquiries[i].tokens)
                add_model_time(&inquiries[i], reader, &sections->graph);
    }
    return read;
}

/* Returns how much of one cell's extra time its tokens can explain. */
static double explained_in(const struct inquiry *inquiry, const struct reader *reader,
                           struct tg_time_removed extra)
{
    const struct tg_periods *periods = &reader->table->periods;
    const struct tg_candidate *candidate = inquiry->delay.candidate;
    const struct tg_peer_set *peers = candidate->scope == TG_SCOPE_STAGE
                                          ? &reader->peers->components.items[candidate->component].all
                                          : reader->peers->set_of[tg_rank_of(periods, extra.cell)];
    struct mean tokens = {0}, time = {0};
    for (size_t i = 0; i < peers->ranks.count; i++) {
        size_t cell = tg_cell(periods, tg_period_of(periods, extra.cell), peers->ranks.items[i]);
        if (inquiry->weights[cell] < 0 && !isnan(inquiry->tokens[cell])) {
            add_to(&tokens, inquiry->tokens[cell], 1);
            add_to(&time, inquiry->in_model[cell], 1);
        }
    }
    double ratio = ratio_of(inquiry->tokens[extra.cell], value_of(tokens)), usual = value_of(time);
    if (isnan(ratio))
        return 0;
    double in_model = fmin(inquiry->in_model[extra.cell] - usual, (double)extra.time);
    return fmax(fmin(in_model, usual * (ratio * ratio - 1)), 0);
}

static void conclude(struct inquiry *inquiry, const struct reader *reader)
{
    const struct tg_candidate *candidate = inquiry->delay.candidate;
    double explained = 0;
    for (size_t i = 0; i < candidate->extra.count; i++)
        explained += explained_in(inquiry, reader, candidate->extra.items[i]);
    if (explained < tg_default_parameters.most * (double)candidate->total)
        return;
    inquiry->delay.finding->kind = TG_KIND_MORE_WORK;
    inquiry->delay.finding->why.tokens = inquiry->counts;
    inquiry->counts.module = NULL;
}

static bool explain(struct inquiry *inquiries, size_t count, struct reader *reader,
                    struct tg_sections *sections)
{
    bool read = true, any_has_more = false;
    for (; read && reader->rank < sections->trace->world_size; reader->rank++)
        read = tg_for_each_phase(sections->trace, &sections->selection, reader->rank, count_tokens, reader);
    for (struct inquiry *inquiry = inquiries; read && inquiry < inquiries + count; inquiry++) {
        inquiry->weights = tg_weigh_cells(inquiry->delay.candidate, reader->table, reader->peers);
        inquiry->in_model = tg_allocate(reader->table->cells.count, sizeof *inquiry->in_model);
        choose_module(inquiry, reader);
        any_has_more |= inquiry->tokens != NULL;
    }
    for (size_t index = 0; read && any_has_more && index < sections->bounds.count; index++)
        read = add_section(inquiries, count, reader, sections, index);
    for (size_t i = 0; read && i < count; i++)
        if (inquiries[i].tokens)
            conclude(&inquiries[i], reader);
    return read;
}

bool tg_explain_by_tokens(const struct tg_delay *delays, size_t count, struct tg_sections *sections,
                          const struct tg_activity_table *table, const struct tg_peers *peers)
{
    TG_ARRAY(struct inquiry) inquiries = {0};
    for (size_t i = 0; table->periods.are_steps && i < count; i++)
        if (may_be_work(&delays[i]) &&
            tg_may_have_argument(sections->trace, &sections->selection, delays[i].candidate->ranks.items[0],
                                 TG_KEY_TOKENS))
            TG_APPEND(inquiries, (struct inquiry){delays[i]});
    struct reader reader = {table, peers};
    bool read = inquiries.count == 0 || explain(inquiries.items, inquiries.count, &reader, sections);
    for (size_t i = 0; i < inquiries.count; i++) {
        free(inquiries.items[i].weights);
        free(inquiries.items[i].in_model);
        free(inquiries.items[i].counts.module);
    }
    for (size_t module = 0; module < MAX_MODULES; module++)
        free(reader.tokens[module]);
    free(inquiries.items);
    free(reader.passes.items);
    tg_names_free(&reader.modules);
    return read;
}
