/* Checks the node: the installation, MPI, the clock, and the folders for the spool and the trace. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "checks.h"
#include "core/files.h"
#include "runtime/control/control.h"

struct tg_checkup tg_check_install(const struct tg_settings *settings)
{
    (void)settings;
    static const char *const parts[] = {TG_LIBRARY_FILE, TG_HELPER_PREFIX TG_FILE_AGENT,
                                        TG_HELPER_PREFIX TG_FILE_PROXY};
    for (size_t i = 0; i < TG_COUNT(parts); i++)
        if (access(tg_path_installed(parts[i]).text, i == 0 ? R_OK : X_OK) != 0)
            return tg_checkup_of(TG_BROKEN, "install again, or move bin, lib and libexec together", "%s: %s",
                                 tg_path_installed(parts[i]).text, strerror(errno));
    return tg_checkup_of(TG_WORKS, NULL, "tracegather %s in %s", TG_VERSION, tg_path_installed("").text);
}

/* Returns an empty line if `file` is NULL or cannot be read. */
static const char *first_line(FILE *file, char *line, int size)
{
    if (!file || !fgets(line, size, file))
        line[0] = '\0';
    line[strcspn(line, "\n")] = '\0';
    return line;
}

struct tg_checkup tg_check_mpi(const struct tg_settings *settings)
{
    (void)settings;
    static char library[8192];
    char launcher[256];
    /* The command is fixed, and the shell only searches PATH. */
    first_line(popen("exec mpirun --version 2>/dev/null", "r"), launcher,
               sizeof launcher); /* NOLINT(cert-env33-c) */
    if (strstr(launcher, "HYDRA") || strstr(launcher, "Intel(R) MPI"))
        return tg_checkup_of(
            TG_WORKS, NULL,
            "mpirun is of the MPICH family ('%s'), whose programs carry the gather themselves", launcher);
    void *handle = dlopen(TG_MPI_SONAME, RTLD_LAZY);
    handle = handle ? handle : dlopen(TG_MPI_FOLDER "/" TG_MPI_SONAME, RTLD_LAZY);
    int (*get_version)(char *, int *) = NULL;
    *(void **)&get_version = handle ? dlsym(handle, "MPI_Get_library_version") : NULL;
    if (!get_version || get_version(library, &(int){0}) != 0)
        return tg_checkup_of(TG_LIMITED, "load Open MPI's module, or add its lib folder to LD_LIBRARY_PATH",
                             "no " TG_MPI_SONAME
                             ": ranks can meet only in the file system, with unmeasured clocks");
    library[strcspn(library, ",\n")] = '\0';
    if (!launcher[0])
        return tg_checkup_of(TG_LIMITED, "add Open MPI's bin folder to PATH, or launch with srun --mpi=pmix",
                             "%s, but no mpirun on PATH", library);
    const char *version = strrchr(library, 'v');
    if (!strstr(launcher, "(Open") || (version && !strstr(launcher, version + 1)))
        return tg_checkup_of(TG_LIMITED, "put the mpirun of this Open MPI first on PATH",
                             "%s, but mpirun is '%s'", library, launcher);
    return tg_checkup_of(TG_WORKS, NULL, "%s, with its mpirun", library);
}

struct tg_checkup tg_check_clock(const struct tg_settings *settings)
{
    (void)settings;
    static const char *const slow[] = {"hpet", "acpi_pm", "jiffies", "refined-jiffies", "xen"};
    char source[64];
    first_line(fopen("/sys/devices/system/clocksource/clocksource0/current_clocksource", "re"), source,
               sizeof source);
    for (size_t i = 0; i < TG_COUNT(slow); i++)
        if (strcmp(source, slow[i]) == 0)
            return tg_checkup_of(TG_LIMITED, "boot with clocksource=tsc, if the processor's is stable",
                                 "the source is %s, which makes every event slow or coarse", source);
    return tg_checkup_of(TG_WORKS, NULL, "CLOCK_MONOTONIC, from %s",
                         source[0] ? source : "a source that /sys does not name");
}

struct storage {
    struct tg_path folder; /* the folder that was asked about, or its nearest parent that exists */
    int cause;             /* the errno of a failed write there, or 0 */
    bool has_locks;
    double free_bytes;
    const char *network; /* the file system's name, if it is remote */
};

static struct storage inspect(const char *folder)
{
    static const struct {
        uint32_t type;
        const char *name;
    } networks[] = {{NFS_SUPER_MAGIC, "NFS"}, {0x0bd00bd0, "Lustre"}, {0x47504653, "GPFS"},
                    {0x19830326, "BeeGFS"},   {0x00c36400, "Ceph"},   {0xfe534d42, "SMB"}};
    /* `run` would create a missing folder. This check creates none, and tests the nearest parent instead. */
    struct storage storage = {tg_path_format("%s", folder)};
    while (access(storage.folder.text, F_OK) != 0 && errno == ENOENT && strlen(storage.folder.text) > 1)
        storage.folder = tg_path_folder(storage.folder.text);
    struct tg_path probe = tg_path_format("%s/.tracegather-doctor-XXXXXX", storage.folder.text);
    int file = mkstemp(probe.text);
    struct statfs status = {0};
    storage.cause = file < 0 || write(file, "", 1) != 1 || fstatfs(file, &status) != 0 ? errno : 0;
    if (file >= 0) {
        storage.has_locks = fcntl(file, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK, .l_len = 1}) == 0;
        close(file);
        unlink(probe.text);
    }
    storage.free_bytes = (double)status.f_bavail * (double)status.f_bsize;
    for (size_t i = 0; i < TG_COUNT(networks); i++)
        storage.network = (uint32_t)status.f_type == networks[i].type ? networks[i].name : storage.network;
    return storage;
}

#define GIB (1024.0 * 1024 * 1024)

struct tg_checkup tg_check_spool(const struct tg_settings *settings)
{
    static const char fix[] = "name a roomy folder on the node's own disk with --spool-dir";
    const char *temporary = getenv("TMPDIR");
    const char *folder = settings->spool_dir[0]    ? settings->spool_dir
                         : temporary && *temporary ? temporary
                                                   : "/tmp";
    struct storage storage = inspect(folder);
    if (storage.cause || !storage.has_locks)
        return tg_checkup_of(TG_BROKEN, fix, "%s: %s", folder,
                             storage.cause ? strerror(storage.cause) : "the file system has no locks");
    if (storage.network)
        return tg_checkup_of(TG_LIMITED, fix, "%s is on %s, which can stall the program", folder,
                             storage.network);
    if (storage.free_bytes < (double)settings->spool_limit)
        return tg_checkup_of(TG_LIMITED, fix, "%s has %.1f GiB free, less than one process's --spool-limit",
                             folder, storage.free_bytes / GIB);
    return tg_checkup_of(TG_WORKS, NULL, "%s is local, with %.1f GiB free", folder, storage.free_bytes / GIB);
}

struct tg_checkup tg_check_output(const struct tg_settings *settings)
{
    static const char fix[] = "name another place with -o";
    struct storage storage = inspect(tg_path_folder(settings->output).text);
    struct stat status;
    if (stat(settings->output, &status) == 0 && !S_ISREG(status.st_mode))
        return tg_checkup_of(TG_BROKEN, fix, "%s exists and is not a regular file", settings->output);
    if (storage.cause)
        return tg_checkup_of(TG_BROKEN, fix, "%s: %s", storage.folder.text, strerror(storage.cause));
    if (!storage.has_locks)
        return tg_checkup_of(TG_LIMITED, "run 'tracegather merge' after the job, or mount it with locks",
                             "%s has no file locks, so ranks cannot add their last events themselves",
                             storage.folder.text);
    return tg_checkup_of(storage.free_bytes < GIB ? TG_LIMITED : TG_WORKS,
                         storage.free_bytes < GIB ? fix : NULL, "%s is %s%s, with %.1f GiB free",
                         storage.folder.text, storage.network ? "on " : "local to this node",
                         storage.network ? storage.network : "", storage.free_bytes / GIB);
}
