#include "agent/sampling/file_io.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "core/files.h"

/* The file's server is not asked, since it may be the very thing that hangs. */
static bool is_stored_file(pid_t process, uint64_t descriptor)
{
    struct statx status;
    return statx(AT_FDCWD, tg_path_format("/proc/%d/fd/%d", process, (int)descriptor).text,
                 AT_STATX_DONT_SYNC, STATX_TYPE, &status) == 0 &&
           (S_ISREG(status.stx_mode) || S_ISDIR(status.stx_mode) || S_ISBLK(status.stx_mode));
}

/* Local disks and NFS make a thread sleep uninterruptibly, but other file systems need not, and some calls do
 * so without any I/O. */
bool tg_waits_for_a_file(pid_t process, char state, const struct tg_system_call *call)
{
    if (!call)
        return state == 'D';
    switch (call->number) {
    case SYS_read:
    case SYS_readv:
    case SYS_pread64:
    case SYS_preadv:
    case SYS_preadv2:
    case SYS_write:
    case SYS_writev:
    case SYS_pwrite64:
    case SYS_pwritev:
    case SYS_pwritev2:
    case SYS_sendfile:
    case SYS_copy_file_range:
    case SYS_getdents64:
        return is_stored_file(process, call->first_argument);
    case SYS_fsync:
    case SYS_fdatasync:
    case SYS_msync:
    case SYS_io_getevents:
        return true;
#ifdef SYS_vfork
    case SYS_vfork:
#endif
    case SYS_clone:
    case SYS_clone3:
    case SYS_futex:
    case SYS_ioctl:
    case SYS_mmap:
    case SYS_munmap:
    case SYS_mprotect:
    case SYS_madvise:
    case SYS_brk:
        return false;
    default:
        return state == 'D';
    }
}
