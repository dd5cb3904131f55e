#include "analysis/hang/survey.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "core/clock.h"
#include "store/lock.h"
#include "store/trace.h"

/* How long to wait for a next answer, beyond the ranks' own intervals. */
#define TIMEOUT_IF_RUNNING (5 * TG_SECOND)
#define TIMEOUT_OTHERWISE TG_SECOND

bool tg_survey_open(struct tg_survey *survey, const char *trace)
{
    struct tg_trace *opened = tg_trace_open(trace);
    if (!opened)
        return false;
    uint64_t job = opened->header.job;
    int world_size = opened->world_size;
    bool seems_to_run = tg_job_is_writing(trace);
    bool may_run = seems_to_run || !(opened->all_ranks_ended || opened->imported);
    tg_trace_close(opened);
    *survey = (struct tg_survey){.path = tg_exchange_path(trace, job),
                                 .world_size = world_size,
                                 .may_run = may_run,
                                 .seems_to_run = seems_to_run,
                                 .states = tg_allocate((size_t)world_size, sizeof *survey->states),
                                 .answered = tg_allocate((size_t)world_size, sizeof *survey->answered)};
    /* A later job may have renamed the trace to TRACE.N, but not this folder. */
    const char *dot = strrchr(trace, '.');
    int64_t number;
    if (dot && tg_parse_number(dot + 1, INT_MAX, &number) && access(survey->path.text, F_OK) != 0) {
        struct tg_path earlier =
            tg_exchange_path(tg_path_format("%.*s", (int)(dot - trace), trace).text, job);
        survey->path = access(earlier.text, F_OK) == 0 ? earlier : survey->path;
    }
    return true;
}

static void forget(struct tg_survey *survey, int rank)
{
    if (survey->states[rank])
        tg_state_free(survey->states[rank]);
    free(survey->states[rank]);
    survey->states[rank] = NULL;
}

void tg_survey_close(struct tg_survey *survey)
{
    for (int rank = 0; rank < survey->world_size; rank++)
        forget(survey, rank);
    free(survey->states);
    free(survey->answered);
}

void tg_survey_read(struct tg_survey *survey)
{
    int folder = tg_exchange_open(survey->path.text, false);
    struct tg_bytes bytes = {0};
    survey->damaged_count = 0;
    for (int rank = 0; folder >= 0 && rank < survey->world_size; rank++) {
        if (survey->answered[rank] ||
            !tg_exchange_read(folder, tg_state_file(rank).text, TG_LARGEST_STATE, &bytes))
            continue;
        forget(survey, rank);
        struct tg_rank_state *state = survey->states[rank] = tg_allocate(1, sizeof *state);
        if (!tg_state_decode(&bytes, survey->world_size, state) || state->head.rank != rank) {
            forget(survey, rank);
            survey->damaged_count++;
        }
    }
    free(bytes.items);
    if (folder >= 0)
        close(folder);
}

/* Again if need be: a rank that ends well tidies the folder. */
static bool post(const struct tg_survey *survey, const char *name, const struct tg_watch_request *request)
{
    int folder = tg_exchange_open(survey->path.text, true);
    if (folder < 0)
        return errno == ENOENT && access(tg_path_folder(survey->path.text).text, F_OK) == 0;
    bool posted = tg_exchange_request(folder, name).id >= request->id ||
                  tg_exchange_write(folder, name, request, sizeof *request) || errno == ENOENT;
    int cause = errno;
    close(folder);
    errno = cause;
    return posted;
}

static bool take_answers(struct tg_survey *survey, bool is_order, int64_t id)
{
    int before = survey->answer_count;
    tg_survey_read(survey);
    for (int rank = 0; rank < survey->world_size; rank++) {
        const struct tg_rank_state *state = survey->states[rank];
        if (state && !survey->answered[rank] &&
            (is_order ? state->head.order == id : state->head.question >= id)) {
            survey->answered[rank] = true;
            survey->answer_count++;
        }
    }
    return survey->answer_count > before;
}

bool tg_survey_ask(struct tg_survey *survey, const char *name, struct tg_watch_request request)
{
    memset(survey->answered, 0, (size_t)survey->world_size * sizeof *survey->answered);
    survey->answer_count = 0;
    /* Later than any that ranks have answered, whatever this host's clock says. */
    tg_survey_read(survey);
    request.id = tg_now() + tg_clock_to_wall();
    for (int rank = 0; rank < survey->world_size; rank++)
        if (survey->states[rank] && survey->states[rank]->head.question < INT64_MAX / 2)
            request.id = TG_MAX(request.id, survey->states[rank]->head.question + 1);

    int64_t interval = tg_exchange_interval(survey->world_size), start = tg_now();
    for (int64_t heard_at = start; survey->answer_count < survey->world_size; tg_sleep(interval / 5)) {
        if (!post(survey, name, &request))
            return false;
        if (take_answers(survey, strcmp(name, TG_ORDER_FILE) == 0, request.id))
            heard_at = tg_now();
        bool runs = survey->seems_to_run || survey->answer_count > 0;
        if (tg_now() - heard_at > 2 * interval + (runs ? TIMEOUT_IF_RUNNING : TIMEOUT_OTHERWISE))
            break;
    }
    survey->asked_for = tg_now() - start;
    tg_exchange_remove(survey->path.text, name);
    return true;
}
