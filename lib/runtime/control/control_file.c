#include "runtime/control/control_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/log.h"
#include "runtime/control/messages.h"
#include "runtime/control/windows.h"

/* The size of a mutex differs between processors. */
_Static_assert(sizeof(struct tg_control) - sizeof(pthread_mutex_t) == 1906824 && TG_CONTROL_VERSION == 2,
               "the control block's layout has changed: raise TG_CONTROL_VERSION, put the new size here, and "
               "convert the released layout as agent/recovery/format_1.c does");

/* Rank 0's agent has this many open when it reads a spool. */
#define AGENT_DESCRIPTORS 14

/* A waiting control block is a System V segment, which unlike a memfd takes none of the program's
 * descriptors. Its name is this, its creator's id, a colon and its own id. */
#define SEGMENT "segment:"

static struct tg_control *map_control(int file)
{
    int flags = file < 0 ? MAP_SHARED | MAP_ANONYMOUS : MAP_SHARED;
    void *control = mmap(NULL, sizeof(struct tg_control), PROT_READ | PROT_WRITE, flags, file, 0);
    return control == MAP_FAILED ? NULL : control;
}

/* The mapping holds this lock, also in forked children, until its process ends or execs. */
static void show_attachment(int file)
{
    flock(file, LOCK_SH | LOCK_NB);
}

/* Creates the control block's file. A waiting control block cannot move, since processes have mapped it, so
 * it gets a link. */
static struct tg_control *put_in_folder(const char *folder, struct tg_control *waiting)
{
    struct tg_path path = tg_path_format("%s/" TG_FILE_CONTROL, folder);
    int file = tg_create_locked(path.text);
    if (file < 0)
        return NULL;
    struct tg_control *control = NULL;
    if (waiting)
        control = unlink(path.text) == 0 && symlink(waiting->setup.segment, path.text) == 0 ? waiting : NULL;
    else if ((errno = posix_fallocate(file, 0, sizeof *control)) == 0)
        control = map_control(file);
    int cause = errno;
    show_attachment(file);
    close(file);
    errno = cause;
    return control;
}

static struct tg_control *create_in(const char *parent, struct tg_control *waiting)
{
    struct tg_path folder = tg_path_format("%s/tracegather-XXXXXX", parent);
    if (!tg_file_size_allowed(sizeof(struct tg_control)) || !tg_make_folders(parent) || !mkdtemp(folder.text))
        return NULL;
    struct tg_control *control = put_in_folder(folder.text, waiting);
    if (control && !realpath(folder.text, control->setup.folder.text))
        control->setup.folder = folder;
    int cause = errno;
    if (!control)
        tg_remove_folder(folder.text);
    errno = cause;
    return control;
}

static struct tg_control *create_anywhere(const char *wanted, struct tg_control *waiting)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_max < AGENT_DESCRIPTORS) {
        tg_log("ulimit -n is %d, and the agent needs %d; this rank is not traced", (int)limit.rlim_max,
               AGENT_DESCRIPTORS);
        return NULL;
    }
    const char *temporary = getenv("TMPDIR");
    if (!*wanted)
        wanted = temporary && *temporary ? temporary : "/tmp";
    struct tg_control *control = create_in(wanted, waiting);
    if (control)
        return control;
    int cause = errno;
    if ((control = create_in("/tmp", waiting)) || (control = create_in("/dev/shm", waiting)))
        tg_log("cannot spool in %s: %s; using %s", wanted, strerror(cause), control->setup.folder.text);
    else
        tg_log("cannot spool in %s: %s; this rank is not traced (see --spool-dir)", wanted, strerror(cause));
    return control;
}

static void quote_command(char *text, size_t size, char *const *command)
{
    static const char plain[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-+=/.,:@%";
    FILE *out = fmemopen(text, size - 1, "w");
    for (char *const *word = command; out && word && *word; word++) {
        const char *quote = **word && strspn(*word, plain) == strlen(*word) ? "" : "'";
        fprintf(out, "%s%s", word == command ? "" : " ", quote);
        for (const char *next = *word; *next; next++)
            fprintf(out, *next == '\'' ? "'\\%c'" : "%c", *next);
        fputs(quote, out);
    }
    if (out)
        fclose(out);
}

static void begin(struct tg_control *control, const struct tg_settings *settings, struct tg_launch launch)
{
    control->launch = launch;
    control->setup.detected = tg_launch_detect();
    control->agent.trace_id = launch.job;
    control->setup.started = tg_now();
    tg_control_apply(control, settings);
    control->shared.failed = !tg_has_folder(control);
}

static struct tg_control *initialise(struct tg_control *control, const struct tg_settings *settings,
                                     struct tg_launch launch)
{
    if (!control)
        return NULL;
    control->magic = TG_CONTROL_MAGIC;
    control->version = TG_CONTROL_VERSION;
    control->setup.revision = TG_REVISION;
    begin(control, settings, launch);
    tg_windows_initialise(control);
    return control;
}

static struct tg_control *own(struct tg_control *control, char *const *command)
{
    if (!control)
        return NULL;
    control->setup.owner = getpid();
    control->setup.standard_error = tg_messages_first_stream();
    sched_getaffinity(getppid(), sizeof control->setup.launcher_cpus, &control->setup.launcher_cpus);
    quote_command(control->setup.command, sizeof control->setup.command, command);
    return control;
}

struct tg_control *tg_control_create(const struct tg_settings *settings, struct tg_launch launch,
                                     char *const *command)
{
    struct tg_control *control = create_anywhere(settings->spool_dir, NULL);
    return own(initialise(control ? control : map_control(-1), settings, launch), command);
}

static struct tg_control *attach_segment(int id)
{
    void *control = shmat(id, NULL, 0);
    return (intptr_t)control == -1 ? NULL : control;
}

struct tg_control *tg_control_create_waiting(char *const *command)
{
    /* NVTX, MPI, NCCL and gloo are followed from the start, so that a later profile knows the open ranges,
     * the communicators and the sequence numbers. */
    static const struct tg_settings settings = {.capture = TG_CAPTURE_API,
                                                .sources = TG_SOURCE_NVTX | TG_SOURCE_MPI | TG_SOURCE_NCCL |
                                                           TG_SOURCE_TORCH};
    int id = shmget(IPC_PRIVATE, sizeof(struct tg_control), 0600);
    if (id < 0)
        return NULL;
    struct tg_control *control = attach_segment(id);
    /* The segment now ends with its last user. Linux lets others attach until then. */
    shmctl(id, IPC_RMID, NULL);
    if (!own(initialise(control, &settings, tg_launch_detect()), command))
        return NULL;
    control->setup.is_waiting = true;
    snprintf(control->setup.segment, sizeof control->setup.segment, SEGMENT "%d:%d", control->setup.owner,
             id);
    return control;
}

void tg_control_end_waiting(struct tg_control *control, const struct tg_settings *settings,
                            struct tg_launch launch)
{
    create_anywhere(settings->spool_dir, control);
    tg_states_release_mpi(&control->states);
    control->setup.is_waiting = false;
    begin(control, settings, launch);
}

static struct tg_control *if_ours(struct tg_control *control)
{
    bool is_ours = control && control->magic == TG_CONTROL_MAGIC && control->version == TG_CONTROL_VERSION;
    return is_ours ? control : NULL;
}

static bool is_segment(const char *name)
{
    return strncmp(name, SEGMENT, strlen(SEGMENT)) == 0;
}

/* Returns the segment's id, or -1. On another node, or once the segment has ended, that id is another's. */
static int find_segment(const char *name, struct shmid_ds *status)
{
    int64_t creator, id;
    name += strlen(SEGMENT);
    bool found = tg_take_number(&name, INT_MAX, &creator) && *name == ':' &&
                 tg_parse_number(name + 1, INT_MAX, &id) && shmctl((int)id, IPC_STAT, status) == 0 &&
                 status->shm_cpid == creator && status->shm_perm.cuid == geteuid() &&
                 status->shm_segsz == sizeof(struct tg_control);
    return found ? (int)id : -1;
}

static struct tg_control *open_segment(const char *name)
{
    int id = find_segment(name, &(struct shmid_ds){0});
    return id < 0 ? NULL : if_ours(attach_segment(id));
}

static struct tg_control *open_in_folder(const char *folder, bool shows_attachment)
{
    struct tg_path path = tg_path_format("%s/" TG_FILE_CONTROL, folder);
    char link[64] = "";
    if (readlink(path.text, link, sizeof link - 1) > 0 && is_segment(link))
        return open_segment(link);
    struct stat status;
    if (stat(path.text, &status) != 0)
        return NULL;
    struct tg_control *control = NULL;
    if (status.st_size == sizeof *control) {
        int file = open(path.text, O_RDWR | O_CLOEXEC);
        if (file < 0 || !(control = map_control(file)))
            tg_log("cannot map %s: %s; this process is not traced", path.text, strerror(errno));
        if (control && shows_attachment)
            show_attachment(file);
        if (file >= 0)
            close(file);
        if (!control)
            return NULL;
    }
    if (!if_ours(control))
        tg_log("this process uses another version of tracegather than its job, and is not traced");
    return if_ours(control);
}

static struct tg_control *open_named(const char *name, bool shows_attachment)
{
    /* A schedule of no steps cannot be followed, so nothing but the API may open a window. */
    static const struct tg_settings no_settings = {.capture = TG_CAPTURE_API};
    if (strcmp(name, TG_NO_FOLDER) == 0)
        return initialise(map_control(-1), &no_settings, tg_launch_detect());
    return is_segment(name) ? open_segment(name) : open_in_folder(name, shows_attachment);
}

struct tg_control *tg_control_open(const char *name)
{
    if (!strstr(program_invocation_name, "/" TG_HELPER_PREFIX))
        return open_named(name, true);
    /* A helper may inherit the preloaded library, and an agent would then wait for itself to detach. The
     * library gets a block of its own, in which it does not take a proxy's MPI for a program's. */
    struct tg_control *control = open_named(TG_NO_FOLDER, false);
    if (control)
        tg_states_claim_mpi(&control->states, TG_MPI_OF_PROXY);
    return control;
}

struct tg_control *tg_control_open_as_helper(const char *name)
{
    return open_named(name, false);
}

bool tg_control_has_others(const struct tg_control *control, int file)
{
    struct shmid_ds status;
    if (control->setup.segment[0])
        return find_segment(control->setup.segment, &status) >= 0 && status.shm_nattch > 1;
    if (flock(file, LOCK_EX | LOCK_NB) != 0)
        return errno == EWOULDBLOCK;
    flock(file, LOCK_UN);
    return false;
}
