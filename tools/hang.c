/* `tracegather hang`: collects the states of a running or ended job, or reads PyTorch's dumps of one, and
 * prints their diagnosis. */
#include "analysis/hang/diagnose.h"
#include "analysis/hang/questioning.h"
#include "command.h"
#include "import/flight_recorder/folder.h"
#include "report/hang/output.h"

static const struct tg_syntax syntax = {
    .introduction =
        "usage: tracegather hang TRACE [--json]\n"
        "       tracegather hang FOLDER [--json]\n"
        "\n"
        "Says which MPI, NCCL or gloo operation a job is stuck in, who waits in it, who never came, and each "
        "rank's\n"
        "stack. It asks a running job. After the job's end it reads what 'run --hang-timeout' saved.\n"
        "\n"
        "In place of a trace it takes a folder of PyTorch Flight Recorder dumps, as pickles or JSON, each "
        "with its\n"
        "rank in its name. If one dump is named, it reads those beside it whose names differ only in the "
        "rank.\n",
    .options = {TG_OPTION("json", NULL, tg_type_switch, json, "the same for scripts")},
    .examples = "For example:\n"
                "\n"
                "  tracegather hang trace.h5\n",
};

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

static int diagnose_dumps(const char *path, bool as_json)
{
    struct tg_snapshot snapshot;
    if (!tg_read_dumps(&snapshot, path))
        return TG_FAILED;
    int status = print(&snapshot, as_json);
    tg_snapshot_close(&snapshot);
    return status;
}

int tg_command_hang(int argc, char **argv)
{
    struct tg_arguments arguments = tg_read_arguments(argc, argv, &syntax);
    if (tg_may_name_dumps(arguments.trace))
        return diagnose_dumps(arguments.trace, arguments.json);
    struct tg_snapshot snapshot;
    if (!tg_snapshot_open(&snapshot, arguments.trace))
        return TG_FAILED;
    tg_question_job(&snapshot);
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
