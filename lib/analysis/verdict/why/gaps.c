#include "analysis/verdict/why/gaps.h"

#include "analysis/verdict/why/functions.h"

/* Follows one thread for one delay. */
struct thread {
    const struct tg_compared_track *track;
    struct tg_gap_sums *sums;
    struct tg_site_names last;
    int64_t last_end;
    TG_ARRAY(struct tg_site_names) sites;
    struct tg_map site_index;
};

struct reader {
    const struct tg_frames *frames;
    TG_ARRAY(struct thread) threads;
};

static uint32_t add_owned(struct tg_names *names, char *text)
{
    uint32_t id = tg_names_add(names, text ? text : "");
    free(text);
    return id;
}

static struct tg_site_names name_site(struct tg_names *names, const struct tg_frames *frames,
                                      const char *call, uint32_t frame)
{
    const struct tg_place *stack[TG_MAX_STACK_DEPTH];
    size_t depth = tg_stack_of(frames, frame, stack);
    while (depth > 0 && stack[depth - 1]->owner != TG_OWN_CODE)
        depth--;
    const struct tg_place *place = depth > 0 ? stack[depth - 1] : NULL;
    struct tg_site_names site = {tg_names_add(names, call)};
    site.function = add_owned(names, place ? tg_name_of_place(frames, place) : NULL);
    site.location =
        add_owned(names, place ? tg_location_of(tg_frames_string(frames, place->file), place->line) : NULL);
    return site;
}

static void add_gap(struct thread *thread, struct tg_site_names next, int64_t until)
{
    struct tg_overlap overlap = tg_overlap_with(thread->track, thread->last_end, until);
    if (overlap.length[TG_OWN_SIDE] + overlap.length[TG_PEERS_SIDE] <= 0)
        return;
    struct tg_gap_sums *sums = thread->sums;
    struct tg_site_names key[] = {thread->last, next};
    uint64_t *entry = tg_map_add(&sums->index, tg_hash_bytes(0, key, sizeof key));
    if (*entry == 0)
        *entry = TG_APPEND(sums->each, (struct tg_gap_sum){thread->last, next}) + 1;
    for (int side = 0; side < TG_SIDE_COUNT; side++)
        sums->each.items[*entry - 1].time[side] += overlap.weighted[side];
}

/* Naming a site is slow, and a loop repeats few of them. */
static struct tg_site_names site_of(struct thread *thread, const struct tg_frames *frames,
                                    const struct tg_item *item)
{
    uint64_t *entry =
        tg_map_add(&thread->site_index,
                   (uint64_t)tg_names_add(&thread->sums->names, item->name) << 32 | item->event->site);
    if (*entry == 0)
        *entry =
            TG_APPEND(thread->sites, name_site(&thread->sums->names, frames, item->name, item->event->site)) +
            1;
    return thread->sites.items[*entry - 1];
}

static bool read_event(void *context, const struct tg_item *item)
{
    struct reader *reader = context;
    const struct tg_event *event = item->event;
    if (event->kind != TG_MPI_CALL && event->kind != TG_GARBAGE_COLLECTION)
        return true;
    for (size_t i = 0; i < reader->threads.count; i++) {
        struct thread *thread = &reader->threads.items[i];
        if (item->track->process != thread->track->track.process)
            continue;
        if (event->kind == TG_GARBAGE_COLLECTION) {
            struct tg_overlap overlap = tg_overlap_with(thread->track, event->start, tg_event_end(event));
            for (int side = 0; side < TG_SIDE_COUNT; side++)
                thread->sums->collecting[side] += overlap.weighted[side];
        } else if (item->track->id == thread->track->track.id) {
            struct tg_site_names site = site_of(thread, reader->frames, item);
            add_gap(thread, site, event->start);
            thread->last = site;
            thread->last_end = tg_event_end(event);
        }
    }
    return true;
}

bool tg_add_gaps(const struct tg_gap_task *tasks, size_t count, const struct tg_trace *trace,
                 const struct tg_selection *selection, int rank, const struct tg_frames *frames)
{
    struct reader reader = {frames};
    for (const struct tg_gap_task *task = tasks; task < tasks + count; task++) {
        /* The empty name gets the index 0, so a zeroed site is none. */
        tg_names_add(&task->sums->names, "");
        for (size_t i = 0; i < task->time->count; i++) {
            struct tg_overlap all = tg_overlap_with(&task->time->items[i], INT64_MIN, INT64_MAX);
            for (int side = 0; side < TG_SIDE_COUNT; side++)
                task->sums->compared[side] += all.weighted[side];
            TG_APPEND(reader.threads,
                      (struct thread){&task->time->items[i], task->sums, .last_end = INT64_MIN});
        }
    }
    struct tg_selection wanted = *selection;
    wanted.without_args = true;
    bool read = reader.threads.count == 0 || tg_for_each_event(trace, &wanted, rank, read_event, &reader);
    for (size_t i = 0; i < reader.threads.count; i++) {
        add_gap(&reader.threads.items[i], (struct tg_site_names){0}, INT64_MAX);
        free(reader.threads.items[i].sites.items);
        tg_map_free(&reader.threads.items[i].site_index);
    }
    free(reader.threads.items);
    return read;
}

static char *copy_name(const struct tg_names *names, uint32_t id)
{
    return id ? tg_format("%s", tg_names_get(names, id)) : NULL;
}

static struct tg_call_site copy_site(const struct tg_names *names, struct tg_site_names site)
{
    return (struct tg_call_site){copy_name(names, site.call), copy_name(names, site.function),
                                 copy_name(names, site.location)};
}

void tg_find_gap(struct tg_explanation *why, const struct tg_gap_sums *sums,
                 const double compared[TG_SIDE_COUNT])
{
    const struct tg_gap_sum *longest = NULL;
    double most = (compared[TG_OWN_SIDE] - compared[TG_PEERS_SIDE]) / 2;
    for (size_t i = 0; most > 0 && i < sums->each.count; i++) {
        const struct tg_gap_sum *gap = &sums->each.items[i];
        double extra = gap->time[TG_OWN_SIDE] * tg_gap_scale(sums, TG_OWN_SIDE, compared[TG_OWN_SIDE]) -
                       gap->time[TG_PEERS_SIDE] * tg_gap_scale(sums, TG_PEERS_SIDE, compared[TG_PEERS_SIDE]);
        if (extra > most) {
            most = extra;
            longest = gap;
        }
    }
    if (longest) {
        why->after = copy_site(&sums->names, longest->after);
        why->before = copy_site(&sums->names, longest->before);
    }
}

void tg_gap_sums_free(struct tg_gap_sums *sums)
{
    free(sums->each.items);
    tg_map_free(&sums->index);
    tg_names_free(&sums->names);
}
