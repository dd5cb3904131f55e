/* `tracegather hang`: collects the states of a running or ended job, and prints their diagnosis. */
#include <errno.h>
#include <string.h>

#include "analysis/hang/diagnose.h"
#include "analysis/hang/inference.h"
#include "command.h"
#include "core/clock.h"
#include "report/hang/output.h"

static const struct tg_syntax syntax = {
    .introduction =
        "usage: tracegather hang TRACE [--json]\n"
        "\n"
        "Says which MPI, NCCL or gloo operation a job is stuck in, who waits in it, who never came, and each "
        "rank's\n"
        "stack. It asks a running job. After the job's end it reads what 'run --hang-timeout' saved.\n",
    .options = {TG_OPTION("json", NULL, tg_type_switch, json, "the same for scripts")},
    .examples = "For example:\n"
                "\n"
                "  tracegather hang trace.h5\n",
};

/* A rank that has just entered a call may not be stuck. Returns how long it takes to know that of all ranks.
 */
static int64_t time_until_all_could_be_still(const struct tg_snapshot *snapshot)
{
    int64_t longest = tg_time_until_inferred(snapshot);
    for (int rank = 0; rank < snapshot->world_size; rank++)
        if (snapshot->answered[rank])
            longest = TG_MAX(longest, tg_hang_threshold(snapshot->states[rank]) -
                                          snapshot->states[rank]->head.silent_for);
    return longest;
}

static void ask(struct tg_snapshot *snapshot)
{
    const struct tg_watch_request question = {.wants_stacks = true};
    if (!tg_snapshot_ask(snapshot, TG_QUESTION, question)) {
        tg_log("cannot ask the job, for lack of access to %s: %s", snapshot->path.text, strerror(errno));
        return;
    }
    int64_t rest = time_until_all_could_be_still(snapshot);
    if (rest > 0) {
        tg_sleep(rest + 100 * TG_MILLISECOND);
        tg_snapshot_ask(snapshot, TG_QUESTION, question);
    }
}

static int print(const struct tg_snapshot *snapshot, bool as_json)
{
    struct tg_json json = {as_json ? tg_output_open("-") : NULL};
    if (as_json && !json.output)
        return TG_FAILED;
    struct tg_diagnosis diagnosis;
    tg_diagnose_hang(&diagnosis, snapshot);
    if (as_json) {
        tg_write_hang(&json, &diagnosis);
        tg_output_text(json.output, "\n");
    } else {
        tg_print_hang(stdout, &diagnosis);
    }
    tg_diagnosis_free(&diagnosis);
    if (!as_json)
        return tg_finish_output();
    return tg_output_close(json.output, true) ? TG_OK : TG_FAILED;
}

int tg_command_hang(int argc, char **argv)
{
    struct tg_arguments arguments = tg_read_arguments(argc, argv, &syntax);
    struct tg_snapshot snapshot;
    if (!tg_snapshot_open(&snapshot, arguments.trace))
        return TG_FAILED;
    if (snapshot.may_run)
        ask(&snapshot);
    tg_snapshot_read(&snapshot);
    if (snapshot.damaged_count > 0)
        tg_log("%d of the states in %s are damaged, or another version's", snapshot.damaged_count,
               snapshot.path.text);
    int first = 0;
    while (first < snapshot.world_size && !snapshot.states[first])
        first++;
    if (first == snapshot.world_size)
        tg_log(
            "the job of %s %s, and no rank has saved its state; run --hang-timeout SECONDS makes them do so",
            arguments.trace, snapshot.may_run ? "does not answer" : "has ended");
    int status = first < snapshot.world_size ? print(&snapshot, arguments.json) : TG_FAILED;
    tg_snapshot_close(&snapshot);
    return status;
}
