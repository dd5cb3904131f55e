/* The agent's reading of the file that PyTorch's profiler has written. */
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "agent/operators.h"
#include "agent/records.h"
#include "core/log.h"
#include "runtime/control/control_file.h"
#include "runtime/control/windows.h"
#include "support.h"

#define BASE INT64_C(1700000000000000000)
#define HEAD "{\"traceEvents\": ["
#define TAIL "{}], \"baseTimeNanoseconds\": 1700000000000000000}"
#define SLICE(category, name, start, duration, args) \
    "{\"ph\": \"X\", \"cat\": \"" category "\", \"name\": \"" name \
    "\", \"pid\": 9, \"tid\": 8, \"ts\": " #start ", \"dur\": " #duration ", \"args\": {" args "}},"
#define CALL(name, start, duration, id, parent) \
    SLICE("python_function", name, start, duration, "\"Python id\": " #id ", \"Python parent id\": " #parent)
#define OPERATOR(name, start, id) SLICE("cpu_op", name, start, 1, "\"Record function id\": " #id)
#define FLOW(phase, start) \
    "{\"ph\": \"" phase \
    "\", \"cat\": \"fwdbwd\", \"name\": \"fwdbwd\", \"id\": 77, \"bp\": \"e\", \"pid\": 9, " \
    "\"tid\": 8, \"ts\": " #start "},"
#define NODE(name, id, inputs, outputs) \
    "{\"id\": " #id ", \"name\": \"" name "\", \"inputs\": {\"values\": [" inputs "]}, \"outputs\": " \
    "{\"values\": [" outputs "]}, \"attrs\": [{\"name\": \"rf_id\", \"value\": " #id "}]},"
#define TENSOR(id, storage) "[" #id ", " #storage ", 0, 4, 4, \"cpu\"]"

static struct tg_packer packer;
static struct tg_operators_record *record;
static char logged[4096];

static void keep_line(const char *line, size_t length)
{
    strncat(logged, line, length);
}

static struct tg_path path_of(enum tg_operators_file file)
{
    return tg_operators_path(packer.control->setup.folder.text, record->run.id, file);
}

static void write_file(enum tg_operators_file file, const char *text)
{
    FILE *out = fopen(path_of(file).text, "w");
    assert_non_null(out);
    fputs(text, out);
    fclose(out);
}

/* Our clock runs twice as fast as the file's, so its T microseconds are 2000 T nanoseconds. Steps 4 and 5
 * begin at 10 and 50 of them, and the window is cut at 90. */
static int set_up(void **unused)
{
    (void)unused;
    static struct tg_settings settings = {.ranks = "all"};
    struct tg_control *control =
        tg_control_create(&settings, (struct tg_launch){.rank = 1, .world_size = 2}, NULL);
    const uint64_t window = UINT64_C(1) << TG_WINDOW_STEP_STEP_BITS;
    const struct tg_step_start steps[] = {{0, 0}, {20000, window | 5}, {100000, window | 6}, {180000, 0}};
    record = tg_allocate(1, sizeof *record + sizeof steps);
    *record = (struct tg_operators_record){
        {.type = TG_RECORD_OPERATORS, .size = sizeof *record + sizeof steps},
        {.id = 3, .before = {BASE, 0}, .after = {BASE + 100000, 200000}, .start = 24000, .end = 190000},
        .window = 2};
    memcpy(record->steps, steps, sizeof steps);
    logged[0] = '\0';
    tg_log_set_sink(keep_line);
    return !tg_packer_open(&packer, control);
}

static int tear_down(void **unused)
{
    (void)unused;
    tg_packer_ship(&packer, false);
    close(packer.outbox);
    tg_batch_free(&packer.spare);
    free(packer.batches.items);
    free(packer.packet.items);
    free(record);
    tg_remove_folder(packer.control->setup.folder.text);
    return 0;
}

static void print_event(FILE *out, const struct tg_batch *batch, const struct tg_event *event)
{
    assert_int_equal(batch->tracks.items[event->track].process, 7);
    assert_int_equal(batch->tracks.items[event->track].id, 8);
    fprintf(out, "%s %" PRId64 "+%" PRId64 " in %" PRId64, tg_batch_string(batch, event->name), event->start,
            event->duration, event->step);
    for (uint32_t i = 0; i < event->arg_count; i++) {
        const struct tg_arg *arg = &batch->args.items[event->first_arg + i];
        if (tg_arg_is_string(arg->type))
            fprintf(out, ", %s=%s", tg_batch_string(batch, arg->key), tg_batch_string(batch, arg->value));
        else
            fprintf(out, ", %s=%" PRIx64, tg_batch_string(batch, arg->key), arg->value);
    }
    fputc('\n', out);
}

/* Returns a line for each event that the files give. Numbers in arguments are hexadecimal. */
static const char *read_files(void)
{
    static char text[4096];
    assert_int_equal(tg_record_check(packer.control, record, record->head.size), record->head.size);
    tg_add_operators(&packer, 7, record);
    text[0] = '\0';
    FILE *out = fmemopen(text, sizeof text, "w");
    for (size_t i = 0; i < packer.batches.count; i++) {
        struct tg_batch *batch = &packer.batches.items[i].batch;
        tg_batch_sort(batch);
        for (size_t k = 0; k < batch->events.count; k++)
            print_event(out, batch, &batch->events.items[k]);
    }
    fclose(out);
    return text;
}

/* clang-format off */
static void events_get_our_clock_and_steps(void **unused)
{
    (void)unused;
    write_file(TG_PROFILERS_FILE, HEAD
        OPERATOR("before the window", 9.999, 1)
        SLICE("cpu_op", "forward", 10, 2.5, "\"Ev Idx\": 1, \"External id\": 2, \"Input Dims\": [[2, 3]]")
        FLOW("s", 10)
        SLICE("user_annotation", "say \"hi\"", 49.999, 1, "\"finished\": false")
        OPERATOR("backward", 50, 2)
        FLOW("f", 50)
        SLICE("user_annotation", "gloo:all_reduce", 60, 1, "")
        OPERATOR("c10d::allreduce_", 59, 3)
        "{\"ph\": \"i\", \"cat\": \"cpu_instant_event\", \"name\": \"[memory]\", \"pid\": 9, \"tid\": 8, \"ts\": 70,"
        " \"args\": {\"Bytes\": 32}},"
        "{\"ph\": \"i\", \"name\": \"Record Window End\", \"pid\": \"\", \"tid\": \"\", \"ts\": 71},"
        SLICE("Trace", "PyTorch Profiler (0)", 72, 1, "")
        OPERATOR("after the cut", 90, 4)
        TAIL);
    assert_string_equal(read_files(),
        "forward 20000+5000 in 4, Input Dims=[[2,3]], fwdbwd=10002000001\n"
        "say \"hi\" 99998+2000 in 4\n"
        "backward 100000+2000 in 5, fwdbwd=10002000001\n"
        "c10d::allreduce_ 118000+2000 in 5\n"
        "[memory] 140000+0 in 5, Bytes=20\n");
    assert_int_equal(packer.batches.items[0].batch.operations.count, 0);
    assert_string_equal(logged, "");
}

static const char calls[] = HEAD
    CALL("train.py(1): main", 1, 98, 1, null)
    CALL("torch/profiler/profiler.py(2): start", 2, 9, 2, 1)
    CALL("lib/tracegather/_profiler.py(3): step", 20, 10, 3, 1)
    CALL("<built-in function ours>", 21, 1, 4, 3)
    CALL("train.py(4): callback", 23, 5, 5, 3)
    CALL("<built-in function theirs>", 24, 1, 6, 5)
    CALL("_tracegather_torch/hooks.py(5): hook", 40, 3, 7, 1)
    CALL("<built-in function ours>", 41, 1, 8, 7)
    CALL("my_tracegather/a.py(6): f", 51, 1, 9, 1)
    CALL("tracegather/examples/a.py(7): g", 53, 1, 10, 1)
    CALL("nn.Module: Linear_0", 55, 1, 11, 1)
    TAIL;

static void frames_are_clipped_and_ours_left_out(void **unused)
{
    (void)unused;
    write_file(TG_PROFILERS_FILE, calls);
    record->run.with_stack = true;
    assert_string_equal(read_files(),
        "train.py(1): main 24000+166000 in 4\n"
        "train.py(4): callback 46000+10000 in 4\n"
        "<built-in function theirs> 48000+2000 in 4\n"
        "my_tracegather/a.py(6): f 102000+2000 in 5\n"
        "tracegather/examples/a.py(7): g 106000+2000 in 5\n"
        "nn.Module: Linear_0 110000+2000 in 5\n");
}

static void views_share_their_dependencies(void **unused)
{
    (void)unused;
    write_file(TG_PROFILERS_FILE, HEAD
        OPERATOR("fill", 11, 1) OPERATOR("read", 13, 2)
        SLICE("user_annotation", "range", 15, 1, "\"Record function id\": 3")
        TAIL);
    write_file(TG_EXECUTION_TRACE_FILE, "{\"nodes\": ["
        NODE("fill", 1, "", TENSOR(20, 30) "," TENSOR(22, 0))
        NODE("read", 2, TENSOR(21, 30), "")
        NODE("range", 3, "", "")
        "{}]}");
    record->run.has_execution_trace = true;
    assert_string_equal(read_files(),
        "fill 22000+2000 in 4, et_id=1, et_depends_on=[]\n"
        "read 26000+2000 in 4, et_id=2, et_depends_on=[1]\n"
        "range 30000+2000 in 4\n");
}
/* clang-format on */

static void only_modules_are_kept_without_the_stack(void **unused)
{
    (void)unused;
    write_file(TG_PROFILERS_FILE, calls);
    assert_string_equal(read_files(), "nn.Module: Linear_0 110000+2000 in 5\n");
}

static void assert_logged(enum tg_operators_file file, const char *cause)
{
    assert_string_equal(logged, tg_path_format("tracegather: %s: %s\n", path_of(file).text, cause).text);
}

static void a_missing_execution_trace_costs_only_the_dependencies(void **unused)
{
    (void)unused;
    write_file(TG_PROFILERS_FILE, HEAD OPERATOR("fill", 11, 1) TAIL);
    record->run.has_execution_trace = true;
    assert_string_equal(read_files(), "fill 22000+2000 in 4\n");
    assert_logged(TG_EXECUTION_TRACE_FILE, "cannot be read: No such file or directory");
    assert_int_equal(packer.control->shared.dropped[TG_DROP_UNREAD], 0);
}

static void a_truncated_file_is_one_message_and_one_drop(void **unused)
{
    (void)unused;
    write_file(TG_PROFILERS_FILE, HEAD);
    assert_string_equal(read_files(), "");
    assert_logged(TG_PROFILERS_FILE, "cannot be read at byte 17: it ends too soon");
    assert_int_equal(packer.control->shared.dropped[TG_DROP_UNREAD], 1);
}

static void assert_file_is_there(void *unused)
{
    (void)unused;
    function_called();
    assert_int_equal(access(path_of(TG_PROFILERS_FILE).text, F_OK), 0);
}

static void a_file_is_deleted_only_after_the_checkpoint(void **unused)
{
    (void)unused;
    write_file(TG_PROFILERS_FILE, HEAD OPERATOR("fill", 11, 1) TAIL);
    read_files();
    packer.on_shipped = assert_file_is_there;
    expect_function_call(assert_file_is_there);
    tg_packer_ship(&packer, false);
    assert_int_equal(access(path_of(TG_PROFILERS_FILE).text, F_OK), -1);
}

/* Parsing comes before the first event, and takes most of the time. */
static void parsing_shows_progress(void **unused)
{
    (void)unused;
    FILE *out = fopen(path_of(TG_PROFILERS_FILE).text, "w");
    fprintf(out, HEAD "%*s" TAIL, 4 << 20, "");
    fclose(out);
    assert_string_equal(read_files(), "");
    assert_in_range(packer.control->agent.heartbeat, 8, 64);
}

static void a_damaged_record_is_refused(void **unused)
{
    (void)unused;
    record->steps[1].window_step <<= 1;
    assert_int_equal(tg_record_check(packer.control, record, record->head.size), 0);
    record->steps[1].window_step >>= 1;
    record->run.before.ours = record->run.after.ours + 1;
    assert_int_equal(tg_record_check(packer.control, record, record->head.size), 0);
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(events_get_our_clock_and_steps),
        TEST(frames_are_clipped_and_ours_left_out),
        TEST(views_share_their_dependencies),
        TEST(only_modules_are_kept_without_the_stack),
        TEST(a_missing_execution_trace_costs_only_the_dependencies),
        TEST(a_truncated_file_is_one_message_and_one_drop),
        TEST(a_file_is_deleted_only_after_the_checkpoint),
        TEST(parsing_shows_progress),
        TEST(a_damaged_record_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
