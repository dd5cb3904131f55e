#include "runtime/control/control_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/log.h"
#include "runtime/control/windows.h"

/* The size of a mutex differs between processors. */
_Static_assert(sizeof(struct tg_control) - sizeof(pthread_mutex_t) == 1894328 && TG_CONTROL_VERSION == 2,
               "the control block's layout has changed: raise TG_CONTROL_VERSION, put the new size here, and "
               "convert the released layout as agent/recovery/format_1.c does");

#define DESCRIPTORS "/proc/"

static struct tg_control *map_control(int file)
{
    int flags = file < 0 ? MAP_SHARED | MAP_ANONYMOUS : MAP_SHARED;
    void *control = mmap(NULL, sizeof(struct tg_control), PROT_READ | PROT_WRITE, flags, file, 0);
    return control == MAP_FAILED ? NULL : control;
}

/* Creates the control block's file. A waiting control block cannot move, since processes have mapped it, so
 * it gets a link. */
static struct tg_control *put_in_folder(const char *folder, struct tg_control *waiting)
{
    struct tg_path path = tg_path_format("%s/" TG_FILE_CONTROL, folder);
    /* The lock serves only to learn at once whether this file system has locks. */
    int file = tg_create_locked(path.text);
    if (file < 0)
        return NULL;
    struct tg_control *control = NULL;
    if (waiting)
        control =
            unlink(path.text) == 0 && symlink(waiting->setup.descriptor, path.text) == 0 ? waiting : NULL;
    else if ((errno = posix_fallocate(file, 0, sizeof *control)) == 0)
        control = map_control(file);
    int cause = errno;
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

struct tg_control *tg_control_create_waiting(char *const *command)
{
    /* NVTX, MPI and NCCL are followed from the start, so that a later profile knows the open ranges, the
     * communicators and the sequence numbers. */
    static const struct tg_settings settings = {.capture = TG_CAPTURE_API,
                                                .sources = TG_SOURCE_NVTX | TG_SOURCE_MPI | TG_SOURCE_NCCL};
    int file = memfd_create("tracegather", MFD_CLOEXEC);
    bool sized = file >= 0 && tg_file_size_allowed(sizeof(struct tg_control)) &&
                 ftruncate(file, sizeof(struct tg_control)) == 0;
    struct tg_control *control =
        own(initialise(sized ? map_control(file) : NULL, &settings, tg_launch_detect()), command);
    if (control) {
        control->setup.is_waiting = true;
        snprintf(control->setup.descriptor, sizeof control->setup.descriptor, DESCRIPTORS "%d/fd/%d",
                 control->setup.owner, file);
    } else if (file >= 0) {
        close(file);
    }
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

static struct tg_control *open_control(const char *path, bool *exists)
{
    struct stat status;
    *exists = stat(path, &status) == 0;
    int file = *exists && status.st_size == sizeof(struct tg_control) ? open(path, O_RDWR | O_CLOEXEC) : -1;
    if (file < 0)
        return NULL;
    struct tg_control *control = map_control(file);
    close(file);
    bool is_ours = control && control->magic == TG_CONTROL_MAGIC && control->version == TG_CONTROL_VERSION;
    return is_ours ? control : NULL;
}

struct tg_control *tg_control_open(const char *name)
{
    if (strcmp(name, TG_NO_FOLDER) == 0) {
        static const struct tg_settings no_settings;
        return initialise(map_control(-1), &no_settings, tg_launch_detect());
    }
    bool exists;
    /* A wrong file here gets no message: on another node, or once its process has ended, a descriptor's path
     * names something else. */
    if (strncmp(name, DESCRIPTORS, strlen(DESCRIPTORS)) == 0)
        return open_control(name, &exists);
    struct tg_control *control = open_control(tg_path_format("%s/" TG_FILE_CONTROL, name).text, &exists);
    if (!control && exists)
        tg_log("this process uses another version of tracegather than its job, and is not traced");
    return control;
}
