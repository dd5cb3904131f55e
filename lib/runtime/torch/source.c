#include "runtime/torch/source.h"

#include <string.h>

#include "core/log.h"
#include "runtime/control/helpers.h"
#include "runtime/session.h"
#include "runtime/torch/startup.h"
#include "runtime/torch/torch.h"

static char *_Atomic pending_notice;
static int torch_rank, torch_world_size;

/* Without `run` or a profile, the variables say whether a later profile will want the source. */
static bool will_be_on(void)
{
    struct tg_settings *settings = malloc(sizeof *settings);
    bool is_on = settings && tg_settings_read_profile(settings, (char *[]){NULL}, NULL) &&
                 settings->sources & TG_SOURCE_TORCH;
    free(settings);
    return is_on;
}

const char *tracegather_torch_folder(void)
{
    static struct tg_path folder;
    folder = tg_path_installed(TG_STARTUP_FOLDER);
    return tg_session && (tg_session->setup.is_waiting ? will_be_on() : tg_records(TG_SOURCE_TORCH))
               ? folder.text
               : NULL;
}

void tracegather_torch_begin(const char *notice)
{
    tg_torch_note_hooks();
    free(atomic_exchange(&pending_notice, notice ? strdup(notice) : NULL));
}

bool tg_torch_is_used(void)
{
    if (!tg_records(TG_SOURCE_TORCH) || !tg_session_start())
        return false;
    /* A launcher imports PyTorch too, so the notice waits for a process that trains. */
    char *notice =
        pending_notice && !tg_session->setup.is_waiting ? atomic_exchange(&pending_notice, NULL) : NULL;
    if (notice && tg_session->launch.rank == 0)
        tg_log("%s", notice);
    free(notice);
    return true;
}

const char *tracegather_torch_join(int rank, int world_size)
{
    torch_rank = rank;
    torch_world_size = world_size;
    const struct tg_settings *settings = tg_session_run_settings();
    if (!settings || tg_session->program.profiler || world_size <= tg_session->launch.world_size ||
        !tg_session_become_rank(settings, tg_launch_detect_as(rank, world_size)))
        return NULL;
    tg_session->program.in_use = true;
    tg_helpers_start(tg_session);
    tg_session_admit_agent();
    return tg_control_name(tg_session);
}

void tracegather_torch_finish(void)
{
    tg_session_finish(true);
}

bool tg_torch_knows_ranks(void)
{
    return torch_rank == tg_session->launch.rank && torch_world_size == tg_session->launch.world_size;
}
