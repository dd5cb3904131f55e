#include "agent/relay/clocks.h"

#include <inttypes.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/children.h"
#include "agent/recovery/clocks.h"
#include "core/log.h"

static bool add_samples(struct tg_clock_keeper *keeper, struct tg_writer *writer)
{
    int64_t size = lseek(keeper->result, 0, SEEK_END) - (int64_t)sizeof keeper->next_window;
    if (size < 0 || !tg_read_at(keeper->result, &keeper->next_window, sizeof keeper->next_window, 0))
        return true;
    size_t count = (size_t)size / sizeof(struct tg_clock_note);
    struct tg_clock_note *samples = tg_allocate(count, sizeof *samples);
    bool added = count == 0 ||
                 !tg_read_at(keeper->result, samples, (size_t)size, sizeof keeper->next_window) ||
                 tg_writer_add_clocks(writer, samples, count);
    free(samples);
    return added;
}

bool tg_clock_keeper_collect(struct tg_clock_keeper *keeper, struct tg_writer *writer)
{
    int status = 0;
    if (!keeper->process || waitpid(keeper->process, &status, WNOHANG) == 0)
        return true;
    bool added = status != 0 || add_samples(keeper, writer);
    close(keeper->result);
    keeper->process = 0;
    /* The work takes at most half of a core. */
    keeper->rest_until = tg_now() + (tg_now() - keeper->started_at);
    return added;
}

/* Returns how many windows and ranks have ended, or 0 if the trace has nothing to bound. */
static int64_t count_closings(const struct tg_writer *writer, int world_size)
{
    const struct tg_stored_rank *ranks = tg_writer_ranks(writer);
    int64_t closings = 0;
    bool has_several_clocks = false;
    for (const struct tg_stored_rank *rank = ranks; rank < ranks + world_size; rank++) {
        closings += rank->windows + (rank->has_ended ? 1 : 0);
        has_several_clocks |= rank->next_number > 0 && rank->clock_id != ranks->clock_id;
    }
    return has_several_clocks && tg_writer_events(writer) > 0 ? closings : 0;
}

bool tg_clock_keeper_is_behind(const struct tg_clock_keeper *keeper, const struct tg_writer *writer,
                               int world_size)
{
    return keeper->process || count_closings(writer, world_size) != keeper->closings;
}

void tg_clock_keeper_start(struct tg_clock_keeper *keeper, const struct tg_writer *writer, int world_size,
                           const char *trace)
{
    if (keeper->process || tg_now() < keeper->rest_until)
        return;
    int64_t closings = count_closings(writer, world_size);
    if (closings == keeper->closings || (keeper->result = memfd_create("clocks", MFD_CLOEXEC)) < 0)
        return;
    keeper->closings = closings;
    keeper->started_at = tg_now();
    struct tg_path agent = tg_path_installed(TG_HELPER_PREFIX TG_FILE_AGENT);
    struct tg_path first = tg_path_format("%" PRId64, keeper->next_window);
    char *arguments[] = {agent.text, (char *)trace, TG_MODE_CLOCKS, first.text, NULL};
    if (tg_start_child(arguments, keeper->result, &keeper->process) != 0) {
        keeper->process = 0;
        close(keeper->result);
    }
}

void tg_clock_keeper_stop(struct tg_clock_keeper *keeper)
{
    tg_stop_child(&keeper->process, keeper->result);
}

bool tg_clock_keeper_main(const char *trace_path, int64_t first_window)
{
    /* Nothing is lost by a failure here: the merge at the job's end does the same work, and reports it. */
    tg_log_mute(true);
    struct tg_trace *trace = tg_trace_open_latest(trace_path, 0);
    if (!trace)
        return false;
    struct tg_interval windows = {first_window, first_window};
    while ((size_t)windows.end < trace->window_count && trace->windows[windows.end].complete)
        windows.end++;
    struct tg_clock_notes samples = {0};
    bool done =
        tg_bound_clocks_in(trace, windows, &samples) &&
        tg_write_at(STDOUT_FILENO, &windows.end, sizeof windows.end, 0) &&
        tg_write_at(STDOUT_FILENO, samples.items, samples.count * sizeof *samples.items, sizeof windows.end);
    free(samples.items);
    tg_trace_close(trace);
    return done;
}
