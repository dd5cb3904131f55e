#include "record/slot.h"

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
#include "record/windows.h"

/* Keeps a library from another build off this slot. */
#define LAYOUT (UINT64_C(0x7467000100000000) | sizeof(struct tg_slot))

#define DESCRIPTORS "/proc/"

static struct tg_slot *map_control(int file)
{
    int flags = file < 0 ? MAP_SHARED | MAP_ANONYMOUS : MAP_SHARED;
    void *slot = mmap(NULL, sizeof(struct tg_slot), PROT_READ | PROT_WRITE, flags, file, 0);
    return slot == MAP_FAILED ? NULL : slot;
}

/* A waiting slot stays where it is, since processes have mapped it. */
static struct tg_slot *place_control(const char *folder, struct tg_slot *waiting)
{
    struct tg_path path = tg_path_format("%s/" TG_FILE_CONTROL, folder);
    /* Locked only to learn now whether this file system has locks. */
    int file = tg_create_locked(path.text);
    if (file < 0)
        return NULL;
    struct tg_slot *slot = NULL;
    if (waiting)
        slot = unlink(path.text) == 0 && symlink(waiting->descriptor, path.text) == 0 ? waiting : NULL;
    else if ((errno = posix_fallocate(file, 0, sizeof *slot)) == 0)
        slot = map_control(file);
    int cause = errno;
    close(file);
    errno = cause;
    return slot;
}

static struct tg_slot *create_in(const char *parent, struct tg_slot *waiting)
{
    struct tg_path folder = tg_path_format("%s/tracegather-XXXXXX", parent);
    if (!tg_file_size_allowed(sizeof(struct tg_slot)) || !tg_make_folders(parent) || !mkdtemp(folder.text))
        return NULL;
    struct tg_slot *slot = place_control(folder.text, waiting);
    if (slot && !realpath(folder.text, slot->folder.text))
        slot->folder = folder;
    int cause = errno;
    if (!slot)
        tg_remove_folder(folder.text);
    errno = cause;
    return slot;
}

static struct tg_slot *create_anywhere(const char *wanted, struct tg_slot *waiting)
{
    const char *temporary = getenv("TMPDIR");
    if (!*wanted)
        wanted = temporary && *temporary ? temporary : "/tmp";
    struct tg_slot *slot = create_in(wanted, waiting);
    if (slot)
        return slot;
    int cause = errno;
    if ((slot = create_in("/tmp", waiting)) || (slot = create_in("/dev/shm", waiting)))
        tg_log("cannot spool in %s: %s; using %s", wanted, strerror(cause), slot->folder.text);
    else
        tg_log("cannot spool in %s: %s; this rank is not traced (see --spool-dir)", wanted, strerror(cause));
    return slot;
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

void tg_slot_apply(struct tg_slot *slot, const struct tg_settings *settings)
{
    slot->settings = *settings;
    slot->recorded = slot->folder.text[0] && tg_list_contains(settings->ranks, slot->launch.rank);
}

static void begin(struct tg_slot *slot, const struct tg_settings *settings, struct tg_launch launch)
{
    slot->launch = launch;
    slot->variables = tg_launch_detect();
    slot->trace_id = launch.job;
    slot->started = tg_now();
    tg_slot_apply(slot, settings);
    slot->failed = !slot->folder.text[0];
}

static struct tg_slot *initialise(struct tg_slot *slot, const struct tg_settings *settings,
                                  struct tg_launch launch)
{
    if (!slot)
        return NULL;
    slot->layout = LAYOUT;
    begin(slot, settings, launch);
    tg_windows_initialise(slot);
    return slot;
}

static struct tg_slot *own(struct tg_slot *slot, char *const *command)
{
    if (!slot)
        return NULL;
    slot->owner = getpid();
    sched_getaffinity(getppid(), sizeof slot->launcher_cpus, &slot->launcher_cpus);
    quote_command(slot->command, sizeof slot->command, command);
    return slot;
}

struct tg_slot *tg_slot_create(const struct tg_settings *settings, struct tg_launch launch,
                               char *const *command)
{
    struct tg_slot *slot = create_anywhere(settings->spool_dir, NULL);
    return own(initialise(slot ? slot : map_control(-1), settings, launch), command);
}

struct tg_slot *tg_slot_create_waiting(char *const *command)
{
    /* NVTX, MPI and NCCL are followed from the start, so that a profile finds them known and numbered. */
    static const struct tg_settings settings = {.capture = TG_CAPTURE_API,
                                                .sources = TG_SOURCE_NVTX | TG_SOURCE_MPI | TG_SOURCE_NCCL};
    int file = memfd_create("tracegather", MFD_CLOEXEC);
    bool sized = file >= 0 && tg_file_size_allowed(sizeof(struct tg_slot)) &&
                 ftruncate(file, sizeof(struct tg_slot)) == 0;
    struct tg_slot *slot =
        own(initialise(sized ? map_control(file) : NULL, &settings, tg_launch_detect()), command);
    if (slot) {
        slot->waiting = true;
        snprintf(slot->descriptor, sizeof slot->descriptor, DESCRIPTORS "%d/fd/%d", slot->owner, file);
    } else if (file >= 0) {
        close(file);
    }
    return slot;
}

void tg_slot_end_waiting(struct tg_slot *slot, const struct tg_settings *settings, struct tg_launch launch)
{
    create_anywhere(settings->spool_dir, slot);
    slot->link.host = TG_HOST_NOBODY;
    slot->waiting = false;
    begin(slot, settings, launch);
}

static struct tg_slot *open_control(const char *path, bool *exists)
{
    struct stat status;
    *exists = stat(path, &status) == 0;
    int file = *exists && status.st_size == sizeof(struct tg_slot) ? open(path, O_RDWR | O_CLOEXEC) : -1;
    if (file < 0)
        return NULL;
    struct tg_slot *slot = map_control(file);
    close(file);
    return slot && slot->layout == LAYOUT ? slot : NULL;
}

struct tg_slot *tg_slot_open(const char *name)
{
    if (strcmp(name, TG_NO_FOLDER) == 0) {
        static const struct tg_settings no_settings;
        return initialise(map_control(-1), &no_settings, tg_launch_detect());
    }
    bool exists;
    /* On another host, or after its process, a descriptor's name means something else. */
    if (strncmp(name, DESCRIPTORS, strlen(DESCRIPTORS)) == 0)
        return open_control(name, &exists);
    struct tg_slot *slot = open_control(tg_path_format("%s/" TG_FILE_CONTROL, name).text, &exists);
    if (!slot && exists)
        tg_log("this process uses another version of tracegather than its job, and is not traced");
    return slot;
}

const char *tg_slot_name(const struct tg_slot *slot)
{
    return slot->waiting ? slot->descriptor : slot->folder.text[0] ? slot->folder.text : TG_NO_FOLDER;
}

struct tg_path tg_slot_file(const struct tg_slot *slot, const char *name)
{
    return slot->folder.text[0] ? tg_path_format("%s/%s", slot->folder.text, name) : slot->folder;
}

struct tg_member_run *tg_slot_read_members(const struct tg_slot *slot, struct tg_members_place *place)
{
    struct stat status;
    size_t size = place->run_count * sizeof(struct tg_member_run);
    int file = open(tg_slot_file(slot, TG_FILE_MEMBERS).text, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
    bool sound = file >= 0 && fstat(file, &status) == 0 && size <= (size_t)status.st_size;
    struct tg_member_run *runs = tg_allocate(sound ? place->run_count : 0, sizeof *runs);
    sound = sound && tg_read_at(file, runs, size, place->offset);
    if (file >= 0)
        close(file);
    for (uint32_t i = 0; sound && i < place->run_count; i++) {
        /* A framework may have told the process its rank only after it joined the communicator. */
        if (place->library == TG_LIBRARY_NCCL && runs[i].first != TG_NONE)
            runs[i].first = slot->launch.rank;
        sound = tg_member_run_is_within(runs[i], slot->launch.world_size);
    }
    place->run_count = sound ? place->run_count : 0;
    return runs;
}

bool tg_slot_claim_mpi(struct tg_slot *slot, enum tg_host host)
{
    int holder = TG_HOST_NOBODY;
    return atomic_compare_exchange_strong(&slot->link.host, &holder, (int)host) || holder == (int)host;
}

bool tg_slot_fail(struct tg_slot *slot)
{
    bool first = !atomic_exchange(&slot->failed, true);
    slot->windows.position = 0;
    return first;
}

void tg_slot_wake_agent(struct tg_slot *slot)
{
    slot->bell++;
    syscall(SYS_futex, &slot->bell, FUTEX_WAKE, 1, NULL, NULL, 0);
}

void tg_slot_await_bell(struct tg_slot *slot, uint32_t heard, int64_t nanoseconds)
{
    struct timespec limit = tg_timespec(nanoseconds);
    syscall(SYS_futex, &slot->bell, FUTEX_WAIT, heard, &limit, NULL, 0);
}
