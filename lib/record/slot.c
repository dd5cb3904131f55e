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

static struct tg_slot *map_control(int file)
{
    int flags = file < 0 ? MAP_SHARED | MAP_ANONYMOUS : MAP_SHARED;
    void *slot = mmap(NULL, sizeof(struct tg_slot), PROT_READ | PROT_WRITE, flags, file, 0);
    return slot == MAP_FAILED ? NULL : slot;
}

static struct tg_slot *create_in(const char *parent)
{
    struct tg_path folder = tg_path_format("%s/tracegather-XXXXXX", parent);
    if (!tg_file_size_allowed(sizeof(struct tg_slot)) || !tg_make_folders(parent) || !mkdtemp(folder.text))
        return NULL;
    /* Locked only to learn now whether this file system has locks. */
    int file = tg_create_locked(tg_path_format("%s/" TG_FILE_CONTROL, folder.text).text);
    struct tg_slot *slot = NULL;
    if (file >= 0 && (errno = posix_fallocate(file, 0, sizeof *slot)) == 0)
        slot = map_control(file);
    if (slot && !realpath(folder.text, slot->folder.text))
        slot->folder = folder;
    int cause = errno;
    if (file >= 0)
        close(file);
    if (!slot)
        tg_remove_folder(folder.text);
    errno = cause;
    return slot;
}

static struct tg_slot *create_anywhere(const char *wanted)
{
    const char *temporary = getenv("TMPDIR");
    if (!*wanted)
        wanted = temporary && *temporary ? temporary : "/tmp";
    struct tg_slot *slot = create_in(wanted);
    if (slot)
        return slot;
    int cause = errno;
    if ((slot = create_in("/tmp")) || (slot = create_in("/dev/shm")))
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

static struct tg_slot *initialise(struct tg_slot *slot, const struct tg_settings *settings)
{
    if (!slot)
        return NULL;
    slot->layout = LAYOUT;
    slot->settings = *settings;
    slot->launch = tg_launch_detect();
    slot->started = tg_now();
    slot->failed = !slot->folder.text[0];
    slot->recorded = !slot->failed && tg_list_contains(settings->ranks, slot->launch.rank);
    tg_windows_initialise(slot);
    return slot;
}

struct tg_slot *tg_slot_create(const struct tg_settings *settings, char *const *command)
{
    struct tg_slot *slot = create_anywhere(settings->spool_dir);
    slot = initialise(slot ? slot : map_control(-1), settings);
    if (!slot)
        return NULL;
    slot->owner = getpid();
    sched_getaffinity(getppid(), sizeof slot->launcher_cpus, &slot->launcher_cpus);
    quote_command(slot->command, sizeof slot->command, command);
    return slot;
}

struct tg_slot *tg_slot_open(const char *folder)
{
    if (strcmp(folder, TG_NO_FOLDER) == 0) {
        static const struct tg_settings no_settings;
        return initialise(map_control(-1), &no_settings);
    }
    int file = open(tg_path_format("%s/" TG_FILE_CONTROL, folder).text, O_RDWR | O_CLOEXEC);
    if (file < 0)
        return NULL;
    struct stat status;
    struct tg_slot *slot = NULL;
    if (fstat(file, &status) == 0 && status.st_size == sizeof *slot)
        slot = map_control(file);
    close(file);
    if (slot && slot->layout == LAYOUT)
        return slot;
    tg_log("this process uses another version of tracegather than its job, and is not traced");
    return NULL;
}

const char *tg_slot_name(const struct tg_slot *slot)
{
    return slot->folder.text[0] ? slot->folder.text : TG_NO_FOLDER;
}

struct tg_path tg_slot_file(const struct tg_slot *slot, const char *name)
{
    return slot->folder.text[0] ? tg_path_format("%s/%s", slot->folder.text, name) : slot->folder;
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
