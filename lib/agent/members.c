#include "agent/members.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/array.h"

struct tg_rank_range *tg_read_members(const struct tg_control *control, struct tg_members_ref *members)
{
    struct stat status;
    size_t size = members->rank_range_count * sizeof(struct tg_rank_range);
    int file = open(tg_control_file(control, TG_FILE_MEMBERS).text, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
    bool valid = file >= 0 && fstat(file, &status) == 0 && size <= (size_t)status.st_size;
    struct tg_rank_range *rank_ranges =
        tg_allocate(valid ? members->rank_range_count : 0, sizeof *rank_ranges);
    valid = valid && tg_read_at(file, rank_ranges, size, members->offset);
    if (file >= 0)
        close(file);
    for (uint32_t i = 0; valid && i < members->rank_range_count; i++) {
        /* A framework may have told the process its rank only after the communicator was made. */
        if (members->library == TG_LIBRARY_NCCL && rank_ranges[i].first != TG_NONE)
            rank_ranges[i].first = control->launch.rank;
        valid = tg_rank_range_is_within(rank_ranges[i], control->launch.world_size);
    }
    members->rank_range_count = valid ? members->rank_range_count : 0;
    return rank_ranges;
}
