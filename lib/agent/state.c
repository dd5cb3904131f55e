#include "agent/state.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "agent/recovery/manifest.h"
#include "core/clock.h"
#include "core/log.h"
#include "runtime/control/messages.h"

#define PAGE 4096

/* A job that wrote format 1 knew only the first six reasons for a drop. */
static size_t noted_size(const struct tg_agent *agent)
{
    return agent->control->setup.revision == 1 ? offsetof(struct tg_noted, dropped[6]) : sizeof agent->noted;
}

static void save_checkpoint(void *context)
{
    struct tg_agent *agent = context;
    struct tg_bytes *out = tg_checkpoint_begin(&agent->checkpoints);
    tg_bytes_append(out, &agent->noted, noted_size(agent));
    TG_SAVE_ARRAY(out, agent->traces);
    for (size_t i = 0; i < agent->traces.count; i++)
        tg_save_piece(out, agent->traces.items[i].path, strlen(agent->traces.items[i].path) + 1);
    tg_packer_save(&agent->packer, out);
    tg_spools_save(&agent->spools, out);
    tg_checkpoint_write(&agent->checkpoints);
}

bool tg_agent_restore(struct tg_agent *agent)
{
    struct tg_unread saved;
    if (!tg_checkpoint_read(&agent->checkpoints, &saved))
        return false;
    tg_read_bytes(&saved, &agent->noted, noted_size(agent));
    TG_RESTORE_ARRAY(&saved, agent->traces);
    for (size_t i = 0; i < agent->traces.count; i++)
        agent->traces.items[i].path = tg_restore_piece(&saved, 1, &(size_t){0});
    tg_packer_restore(&agent->packer, &saved);
    tg_keeper_begin(&agent->keeper, &agent->packer, agent->noted.window_begin);
    tg_spools_restore(&agent->spools, &saved);
    return true;
}

bool tg_agent_open(struct tg_agent *agent, struct tg_control *control, int manifest)
{
    *agent = (struct tg_agent){.control = control,
                               .folder = {.control = control},
                               .spools = {.packer = &agent->packer, .folder = &agent->folder},
                               .noted.window_begin = control->setup.started,
                               .sampled_until = control->setup.started,
                               .manifest = manifest};
    struct tg_manifest_head head = {.alive_at = control->setup.started,
                                    .owner = tg_process_of(control->setup.owner),
                                    .rank = control->launch.rank,
                                    .started = control->setup.started,
                                    .to_wall = tg_clock_to_wall(),
                                    .job_is_unique = control->launch.job_is_unique};
    if (manifest < 0 || !tg_manifest_begin(manifest, head) ||
        !tg_checkpoints_open(&agent->checkpoints, control))
        return tg_fail("cannot write in %s: %s", control->setup.folder.text, strerror(errno));
    if (!tg_packer_open(&agent->packer, control))
        return false;
    agent->packer.on_shipped = save_checkpoint;
    agent->packer.context = agent;
    return true;
}

void tg_agent_mirror_control(struct tg_agent *agent)
{
    const struct tg_control *control = agent->control;
    int file = control->setup.segment[0]
                   ? open(tg_control_file(control, TG_FILE_MIRROR).text, O_RDWR | O_CREAT | O_CLOEXEC, 0600)
                   : -1;
    if (file < 0)
        return;
    void *mirror = tg_write_at(file, control, sizeof *control, 0)
                       ? mmap(NULL, sizeof *control, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                       : MAP_FAILED;
    agent->mirror = mirror == MAP_FAILED ? NULL : mirror;
    close(file);
}

void tg_agent_attend(struct tg_agent *agent)
{
    if (!agent->is_successor) {
        tg_folder_repair(&agent->folder);
        tg_spools_find_new(&agent->spools);
    }
    tg_messages_print_passed(agent->control);
}

void tg_agent_show_life(struct tg_agent *agent)
{
    if (!agent->is_successor)
        tg_manifest_note_life(agent->manifest, tg_now());
    const char *control = (const char *)agent->control;
    for (size_t offset = 0; agent->mirror && offset < sizeof *agent->control; offset += PAGE) {
        size_t size = TG_MIN(PAGE, sizeof *agent->control - offset);
        if (memcmp(agent->mirror + offset, control + offset, size) != 0)
            memcpy(agent->mirror + offset, control + offset, size);
    }
}
