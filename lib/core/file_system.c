#include "core/file_system.h"

#include <linux/magic.h>
#include <stdint.h>
#include <sys/vfs.h>

/* These are not part of Linux, so its header lacks them. */
#define ZFS_MAGIC 0x2fc12fc1
#define LUSTRE_MAGIC 0x0bd00bd0
#define GPFS_MAGIC 0x47504653

enum tg_file_system tg_file_system_of(const char *path)
{
    struct statfs status;
    if (statfs(path, &status) != 0)
        return TG_LOCAL_FILE_SYSTEM;
    switch ((uint32_t)status.f_type) {
    case BTRFS_SUPER_MAGIC:
    case EXT4_SUPER_MAGIC:
    case F2FS_SUPER_MAGIC:
    case OVERLAYFS_SUPER_MAGIC:
    case RAMFS_MAGIC:
    case TMPFS_MAGIC:
    case XFS_SUPER_MAGIC:
    case ZFS_MAGIC:
        return TG_LOCAL_FILE_SYSTEM;
    case GPFS_MAGIC:
    case LUSTRE_MAGIC:
    case NFS_SUPER_MAGIC:
        return TG_LOCKING_FILE_SYSTEM;
    default:
        return TG_OTHER_FILE_SYSTEM;
    }
}
