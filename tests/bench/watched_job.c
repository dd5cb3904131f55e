/* Gives made-up step summaries to rank 0's writer and watch, as often as a job's agents would.
 *
 *     watched-job TRACE RANKS CLEARINGS < steps
 *
 * Each line is a step: the name of its work, its length, and the work of rank 0, 1 and so on, in ms. Further
 * ranks repeat those, with 1% of noise. The program prints each sign as a line of JSON, with the verdict
 * taken to agree with all but the first CLEARINGS slow ranks, and at last the CPU time that rank 0 has
 * needed. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "agent/monitor/keeper.h"
#include "analysis/monitor/watch.h"
#include "core/clock.h"
#include "store/packet_tables.h"
#include "store/writer.h"

enum {
    MAX_COLUMNS = 64,
    STEPS_IN_A_PACKET = 5,
};

struct step {
    char name[32];
    int64_t number, start, length, work[MAX_COLUMNS];
    int columns;
};

static struct tg_watch watch;
static int64_t cpu_time;

static int64_t cpu_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return tg_nanoseconds(now);
}

static bool read_step(struct step *step)
{
    char line[4096], *next = line, *end;
    if (!fgets(line, sizeof line, stdin))
        return false;
    tg_copy_text(step->name, sizeof step->name, strsep(&next, " "));
    step->length = (int64_t)(strtod(next, &next) * TG_MILLISECOND);
    for (step->columns = 0; step->columns < MAX_COLUMNS; next = end) {
        step->work[step->columns] = (int64_t)(strtod(next, &end) * TG_MILLISECOND);
        if (end == next)
            break;
        step->columns++;
    }
    return step->columns > 0;
}

static void add_row(struct tg_batch *batch, const struct step *step, enum tg_summary_kind kind,
                    const char *name, int64_t value)
{
    struct tg_summary_row row = {step->number,
                                 step->start,
                                 value,
                                 tg_names_add(&batch->strings, name),
                                 kind == TG_SUMMARY_COMMUNICATION ? 0 : TG_NONE,
                                 kind};
    TG_APPEND(batch->summaries, row);
}

/* The summary has as many rows as that of a PyTorch job. */
static void add_summary(struct tg_batch *batch, const struct step *step, int rank)
{
    static const char *const phases[] = {"data_load", "backward", "optimizer", ""};
    uint64_t random = tg_hash_mix((uint64_t)step->number, (uint64_t)rank);
    int64_t work = step->work[rank % step->columns], left;
    work = left = rank < step->columns ? work : work - (int64_t)(random % (uint64_t)(work / 100 + 1));
    add_row(batch, step, TG_SUMMARY_LENGTH, "", step->length);
    for (size_t i = 0; i < TG_COUNT(phases); i++) {
        random = tg_hash_mix(random, 1);
        add_row(batch, step, TG_SUMMARY_WORK, phases[i],
                work / 10 + (int64_t)(random % (uint64_t)(work / 100 + 1)));
        left -= TG_LAST(batch->summaries).value;
    }
    add_row(batch, step, TG_SUMMARY_WORK, step->name, left);
    add_row(batch, step, TG_SUMMARY_COMMUNICATION, "", TG_MAX(step->length - work, 0));
    add_row(batch, step, TG_SUMMARY_OPERATIONS, "", 1);
    add_row(batch, step, TG_SUMMARY_RUNNING, "", work >> 12 << 12);
    add_row(batch, step, TG_SUMMARY_BLOCKED, "", TG_MAX(step->length - work, 0) >> 12 << 12);
}

static void hear(void *batch, const struct tg_packet_contents *contents)
{
    if (tg_packet_load(contents, watch.course.world_size, batch))
        tg_watch_add(&watch, contents->row.rank, batch, 0);
}

static bool send(struct tg_writer *writer, int rank, const struct step *steps, size_t count)
{
    static struct tg_bytes packet;
    struct tg_batch batch = {0};
    struct tg_notes notes = {0};
    struct tg_batch_row row = {rank, TG_NONE, tg_writer_ranks(writer)[rank].next_number};
    if (row.number == 0)
        tg_notes_add(&notes, TG_RANKS, &(struct tg_rank_note){rank, 1, .host = "node"});
    tg_batch_add_communicator(&batch, 1, TG_LIBRARY_MPI,
                              &(struct tg_rank_range){0, 1, watch.course.world_size}, 1);
    for (size_t i = 0; i < count; i++)
        add_summary(&batch, &steps[i], rank);
    tg_packet_encode(&packet, 1, row, &batch, &notes);
    tg_batch_free(&batch);
    tg_notes_free(&notes);
    cpu_time -= cpu_now();
    bool appended = tg_writer_append(writer, &packet);
    cpu_time += cpu_now();
    return appended;
}

static int64_t clearings; /* The verdict clears the rank of so many of the first signs. */

static void look(void)
{
    static const char *const kinds[] = {[TG_SLOW_RANK] = "rank",
                                        [TG_SLOW_JOB] = "job",
                                        [TG_BLIND_JOB] = "blind",
                                        [TG_STALL] = "stall",
                                        [TG_RECOVERY] = "recovery"};
    tg_watch_advance(&watch);
    for (struct tg_sign sign; (sign = tg_watch_look(&watch)).kind; free(sign.ranks.items)) {
        struct tg_ranks blamed = {
            &sign.rank, sign.rank == TG_NONE || (sign.kind == TG_SLOW_RANK && clearings-- > 0) ? 0 : 1};
        bool alerts = sign.kind == TG_RECOVERY ||
                      tg_watch_settle(&watch, &sign, &blamed, blamed.count ? watch.levels[sign.rank] : 0);
        printf("{\"kind\": \"%s\", \"rank\": %d, \"since\": %" PRId64 ", \"step\": %" PRId64
               ", \"slowdown\": %.3f, \"alerts\": %s}\n",
               kinds[sign.kind], sign.rank, sign.since, watch.course.next - 1,
               sign.before > 0 ? sign.after / sign.before - 1 : 0, alerts ? "true" : "false");
    }
}

int main(int argc, char **argv)
{
    int64_t ranks;
    if (argc != 4 || !tg_parse_number(argv[2], TG_MAX_RANKS, &ranks) ||
        !tg_parse_number(argv[3], INT32_MAX, &clearings))
        return 2;
    struct tg_writer *writer = tg_writer_create(argv[1], &(struct tg_trace_header){ranks, 1}, false);
    struct tg_batch heard = {0};
    TG_ARRAY(struct step) steps = {0};
    bool is_sound = writer != NULL;
    tg_watch_open(&watch, (int)ranks, "all");
    if (writer)
        tg_writer_set_listener(writer, hear, &heard);
    for (struct step step = {.start = TG_SECOND}; is_sound && read_step(&step); step.number++) {
        TG_APPEND(steps, step);
        step.start += step.length;
        if (steps.count < STEPS_IN_A_PACKET ||
            step.start - steps.items->start < tg_summary_interval((int)ranks))
            continue;
        for (int rank = 0; is_sound && rank < ranks; rank++)
            is_sound = send(writer, rank, steps.items, steps.count);
        steps.count = 0;
        cpu_time -= cpu_now();
        is_sound = is_sound && tg_writer_commit(writer);
        look();
        cpu_time += cpu_now();
    }
    printf("{\"cpu_s\": %.3f}\n", (double)cpu_time / TG_SECOND);
    free(steps.items);
    return is_sound && tg_writer_close(writer) ? 0 : 1;
}
