#include "agent/relay/folder.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/recovery/parts.h"
#include "core/launcher.h"

#define SIGN_PREFIX "awaits-"

/* The name begins as the parts folder's does, so it moves with that when the trace is renamed. */
struct tg_path tg_relay_folder(const char *trace, uint64_t job)
{
    return tg_path_format("%s.relay", tg_parts_folder(trace, job).text);
}

struct tg_path tg_relay_part_name(int rank, int64_t flushes)
{
    return tg_path_format(TG_PART_PREFIX "%d-%" PRId64 TG_PART_SUFFIX, rank, flushes);
}

bool tg_relay_parse_name(const char *name, int world_size, int *rank, int64_t *flushes)
{
    if (strncmp(name, TG_PART_PREFIX, strlen(TG_PART_PREFIX)) != 0)
        return false;
    char *rest;
    long number = strtol(name + strlen(TG_PART_PREFIX), &rest, 10);
    *rank = (int)number;
    *flushes = *rest == '-' ? strtoll(rest + 1, &rest, 10) : INT64_MAX;
    return number >= 0 && number < world_size && strcmp(rest, TG_PART_SUFFIX) == 0;
}

struct tg_path tg_relay_sign_name(int rank, int64_t flushes)
{
    return tg_path_format(SIGN_PREFIX "%" PRId64 "-%d", flushes, rank);
}

bool tg_relay_is_awaited(const char *folder, int64_t flushes)
{
    DIR *entries = opendir(folder);
    bool is_awaited = false;
    for (struct dirent *entry; entries && !is_awaited && (entry = readdir(entries));)
        is_awaited = strncmp(entry->d_name, SIGN_PREFIX, strlen(SIGN_PREFIX)) == 0 &&
                     strtoll(entry->d_name + strlen(SIGN_PREFIX), NULL, 10) <= flushes;
    if (entries)
        closedir(entries);
    return is_awaited;
}

bool tg_relay_read_receipt(int folder, int rank, struct tg_receipts_head *head, struct tg_receipt *receipt)
{
    int file = openat(folder, TG_RECEIPTS, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (file < 0)
        return false;
    bool is_read = tg_read_at(file, head, sizeof *head, 0) &&
                   tg_read_at(file, receipt, sizeof *receipt, sizeof *head + (size_t)rank * sizeof *receipt);
    close(file);
    return is_read;
}
