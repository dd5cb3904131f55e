#include "runtime/control/control.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/log.h"
#include "runtime/control/windows.h"

/* Keeps a library from another build off this control block. */
#define LAYOUT(size) (UINT64_C(0x7467000100000000) | (size))

#define DESCRIPTORS "/proc/"

static struct tg_control *map_control(int file)
{
    int flags = file < 0 ? MAP_SHARED | MAP_ANONYMOUS : MAP_SHARED;
    void *control = mmap(NULL, sizeof(struct tg_control), PROT_READ | PROT_WRITE, flags, file, 0);
    return control == MAP_FAILED ? NULL : control;
}

/* A waiting control block stays where it is, since processes have mapped it. */
static struct tg_control *place_control(const char *folder, struct tg_control *waiting)
{
    struct tg_path path = tg_path_format("%s/" TG_FILE_CONTROL, folder);
    /* Locked only to learn now whether this file system has locks. */
    int file = tg_create_locked(path.text);
    if (file < 0)
        return NULL;
    struct tg_control *control = NULL;
    if (waiting)
        control = unlink(path.text) == 0 && symlink(waiting->descriptor, path.text) == 0 ? waiting : NULL;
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
    struct tg_control *control = place_control(folder.text, waiting);
    if (control && !realpath(folder.text, control->folder.text))
        control->folder = folder;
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
        tg_log("cannot spool in %s: %s; using %s", wanted, strerror(cause), control->folder.text);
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

void tg_control_apply(struct tg_control *control, const struct tg_settings *settings)
{
    control->settings = *settings;
    control->recorded = control->folder.text[0] && tg_list_contains(settings->ranks, control->launch.rank);
}

static void begin(struct tg_control *control, const struct tg_settings *settings, struct tg_launch launch)
{
    control->launch = launch;
    control->variables = tg_launch_detect();
    control->trace_id = launch.job;
    control->started = tg_now();
    tg_control_apply(control, settings);
    control->failed = !control->folder.text[0];
}

static struct tg_control *initialise(struct tg_control *control, const struct tg_settings *settings,
                                     struct tg_launch launch)
{
    if (!control)
        return NULL;
    control->layout = LAYOUT(sizeof *control);
    begin(control, settings, launch);
    tg_windows_initialise(control);
    return control;
}

static struct tg_control *own(struct tg_control *control, char *const *command)
{
    if (!control)
        return NULL;
    control->owner = getpid();
    sched_getaffinity(getppid(), sizeof control->launcher_cpus, &control->launcher_cpus);
    quote_command(control->command, sizeof control->command, command);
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
    /* NVTX, MPI and NCCL are followed from the start, so that a profile finds them known and numbered. */
    static const struct tg_settings settings = {.capture = TG_CAPTURE_API,
                                                .sources = TG_SOURCE_NVTX | TG_SOURCE_MPI | TG_SOURCE_NCCL};
    int file = memfd_create("tracegather", MFD_CLOEXEC);
    bool sized = file >= 0 && tg_file_size_allowed(sizeof(struct tg_control)) &&
                 ftruncate(file, sizeof(struct tg_control)) == 0;
    struct tg_control *control =
        own(initialise(sized ? map_control(file) : NULL, &settings, tg_launch_detect()), command);
    if (control) {
        control->waiting = true;
        snprintf(control->descriptor, sizeof control->descriptor, DESCRIPTORS "%d/fd/%d", control->owner,
                 file);
    } else if (file >= 0) {
        close(file);
    }
    return control;
}

void tg_control_end_waiting(struct tg_control *control, const struct tg_settings *settings,
                            struct tg_launch launch)
{
    create_anywhere(settings->spool_dir, control);
    control->link.host = TG_HOST_NOBODY;
    control->waiting = false;
    begin(control, settings, launch);
}

static struct tg_control *open_control(const char *path, size_t size, bool *exists)
{
    struct stat status;
    *exists = stat(path, &status) == 0;
    int file = *exists && (size_t)status.st_size == size ? open(path, O_RDWR | O_CLOEXEC) : -1;
    if (file < 0)
        return NULL;
    struct tg_control *control = map_control(file);
    close(file);
    return control && control->layout == LAYOUT(size) ? control : NULL;
}

struct tg_control *tg_control_open(const char *name)
{
    if (strcmp(name, TG_NO_FOLDER) == 0) {
        static const struct tg_settings no_settings;
        return initialise(map_control(-1), &no_settings, tg_launch_detect());
    }
    bool exists;
    /* On another host, or after its process, a descriptor's name means something else. */
    if (strncmp(name, DESCRIPTORS, strlen(DESCRIPTORS)) == 0)
        return open_control(name, sizeof(struct tg_control), &exists);
    struct tg_control *control =
        open_control(tg_path_format("%s/" TG_FILE_CONTROL, name).text, sizeof *control, &exists);
    if (!control && exists)
        tg_log("this process uses another version of tracegather than its job, and is not traced");
    return control;
}

struct tg_control *tg_control_open_for_recovery(const char *path)
{
    bool exists;
    struct tg_control *control = open_control(path, sizeof *control, &exists);
    return control ? control : open_control(path, TG_RELEASED_CONTROL_SIZE, &exists);
}

const char *tg_control_name(const struct tg_control *control)
{
    return control->waiting          ? control->descriptor
           : control->folder.text[0] ? control->folder.text
                                     : TG_NO_FOLDER;
}

struct tg_path tg_control_file(const struct tg_control *control, const char *name)
{
    return control->folder.text[0] ? tg_path_format("%s/%s", control->folder.text, name) : control->folder;
}

struct tg_rank_range *tg_control_read_members(const struct tg_control *control, struct tg_members_ref *place)
{
    struct stat status;
    size_t size = place->range_count * sizeof(struct tg_rank_range);
    int file = open(tg_control_file(control, TG_FILE_MEMBERS).text, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
    bool valid = file >= 0 && fstat(file, &status) == 0 && size <= (size_t)status.st_size;
    struct tg_rank_range *runs = tg_allocate(valid ? place->range_count : 0, sizeof *runs);
    valid = valid && tg_read_at(file, runs, size, place->offset);
    if (file >= 0)
        close(file);
    for (uint32_t i = 0; valid && i < place->range_count; i++) {
        /* A framework may have told the process its rank only after it joined the communicator. */
        if (place->library == TG_LIBRARY_NCCL && runs[i].first != TG_NONE)
            runs[i].first = control->launch.rank;
        valid = tg_rank_range_is_within(runs[i], control->launch.world_size);
    }
    place->range_count = valid ? place->range_count : 0;
    return runs;
}

bool tg_control_claim_mpi(struct tg_control *control, enum tg_host host)
{
    int holder = TG_HOST_NOBODY;
    return atomic_compare_exchange_strong(&control->link.host, &holder, (int)host) || holder == (int)host;
}

bool tg_control_fail(struct tg_control *control)
{
    bool first = !atomic_exchange(&control->failed, true);
    control->windows.window_step = 0;
    return first;
}

void tg_control_wake_agent(struct tg_control *control)
{
    control->doorbell++;
    syscall(SYS_futex, &control->doorbell, FUTEX_WAKE, 1, NULL, NULL, 0);
}

void tg_control_await_doorbell(struct tg_control *control, uint32_t heard, int64_t nanoseconds)
{
    struct timespec limit = tg_timespec(nanoseconds);
    syscall(SYS_futex, &control->doorbell, FUTEX_WAIT, heard, &limit, NULL, 0);
}
