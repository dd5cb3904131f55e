#include "runtime/spool_file.h"
#include "runtime/ptracer.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    FIRST_BLOCKS = 2,
    GROWTH_BLOCKS = 16,
    SHARE_OF_ADDRESS_SPACE = 32,
};

uint32_t tg_spool_file_limit(const struct tg_control *control, enum tg_drop_reason *reason)
{
    struct rlimit limit = {RLIM_INFINITY};
    getrlimit(RLIMIT_AS, &limit);
    uint64_t wanted = (uint64_t)control->settings.spool_limit,
             share = limit.rlim_cur / SHARE_OF_ADDRESS_SPACE;
    *reason = share < wanted ? TG_DROP_ADDRESS_SPACE : TG_DROP_SPOOL_LIMIT;
    return (uint32_t)TG_MAX(TG_MIN(wanted, share) / TG_BLOCK_SIZE, FIRST_BLOCKS);
}

static size_t offset_of(const struct tg_spool_file *spool, uint32_t block)
{
    return tg_spool_block_offset(spool->block_count, block);
}

struct tg_block *tg_spool_file_block(const struct tg_spool_file *spool, uint32_t block)
{
    size_t offset = offset_of(spool, block);
    const struct tg_spool_mapping *mapping = spool->mappings;
    while (mapping->end <= offset)
        mapping++;
    return (struct tg_block *)(mapping->address + (offset - mapping->offset));
}

/* Maps the file from where the mappings end, up to this block. */
static bool add_mapping(struct tg_spool_file *spool, int file, uint32_t blocks)
{
    errno = ENOMEM;
    if (spool->mapping_count == TG_COUNT(spool->mappings))
        return false;
    size_t offset = spool->mapping_count ? spool->mappings[spool->mapping_count - 1].end : 0;
    offset -= offset % (size_t)getpagesize(); /* A page may be larger than a block. */
    size_t end = offset_of(spool, blocks);
    char *address = mmap(NULL, end - offset, PROT_READ | PROT_WRITE, MAP_SHARED, file, (off_t)offset);
    if (address == MAP_FAILED)
        return false;
    madvise(address, end - offset, MADV_DONTDUMP);
    spool->mappings[spool->mapping_count++] = (struct tg_spool_mapping){address, offset, end};
    return true;
}

void tg_spool_file_unmap(struct tg_spool_file *spool)
{
    spool->header = NULL;
    for (; spool->mapping_count > 0; spool->mapping_count--) {
        const struct tg_spool_mapping *mapping = &spool->mappings[spool->mapping_count - 1];
        munmap(mapping->address, mapping->end - mapping->offset);
    }
}

/* Storage is reserved before use: touching a page that a full disk cannot hold would raise SIGBUS. */
static bool reserve(int file, size_t from, size_t end)
{
    return tg_file_size_allowed(end) &&
           (errno = posix_fallocate(file, (off_t)from, (off_t)(end - from))) == 0;
}

static bool create(struct tg_spool_file *spool, struct tg_control *control, uint32_t limit)
{
    spool->block_count = limit;
    snprintf(spool->name, sizeof spool->name, TG_FILE_SPOOL "%u", control->program.spool_count++);
    struct tg_path path = tg_control_file(control, spool->name),
                   unready = tg_path_format("%s.new", path.text);

    /* The mapping keeps the file locked until this process ends, however it ends. The agent watches that
     * lock. */
    int file = tg_create_locked(unready.text);
    if (file < 0)
        return false;
    bool made = reserve(file, 0, offset_of(spool, FIRST_BLOCKS)) && add_mapping(spool, file, FIRST_BLOCKS);
    struct tg_spool_header *header = (struct tg_spool_header *)spool->mappings[0].address;
    if (made) {
        header->process = getpid();
        header->block_count = spool->block_count;
        made = rename(unready.text, path.text) == 0;
    }
    int cause = errno;
    spool->id = tg_file_id_of(file);
    close(file);
    if (made) {
        spool->header = header;
        spool->allocated = FIRST_BLOCKS;
        control->program.spools_made++;
        tg_ptracer_before_recording(control);
        /* Once the agent has the file open, nothing is lost if it is deleted. */
        tg_control_wake_agent(control);
    } else {
        unlink(unready.text);
        tg_spool_file_unmap(spool);
    }
    errno = cause;
    return made;
}

static bool grow(struct tg_spool_file *spool, int file, uint32_t limit)
{
    size_t from = offset_of(spool, spool->allocated);
    if (spool->mappings[spool->mapping_count - 1].end == from &&
        !add_mapping(spool, file,
                     TG_MIN(spool->allocated + TG_MAX(spool->allocated / 2, GROWTH_BLOCKS), limit)))
        return false;
    size_t size =
        TG_MIN(spool->mappings[spool->mapping_count - 1].end - from, (size_t)GROWTH_BLOCKS * TG_BLOCK_SIZE);
    if (!reserve(file, from, from + size))
        return false;
    /* Writing zeros lets the file system allocate many pages at once, at a third of the cost of faulting them
     * in. They are mapped only for now, since a static array would count against `ulimit -d`. */
    void *zeros = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (zeros != MAP_FAILED) {
        tg_write_at(file, zeros, size, from);
        munmap(zeros, size);
    }
#ifdef MADV_POPULATE_WRITE
    /* This one system call saves a page fault in every fiftieth event. */
    char *first = (char *)tg_spool_file_block(spool, spool->allocated);
    size_t into_page = (uintptr_t)first % (size_t)getpagesize();
    madvise(first - into_page, size + into_page, MADV_POPULATE_WRITE);
#endif
    spool->allocated += (uint32_t)(size / TG_BLOCK_SIZE);
    return true;
}

bool tg_spool_file_extend(struct tg_spool_file *spool, struct tg_control *control, uint32_t limit)
{
    if (!spool->header)
        return create(spool, control, limit);
    /* A link is followed, since the agent puts one in the place of a deleted spool. */
    int file = open(tg_control_file(control, spool->name).text, O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (file < 0)
        return false;
    errno = EPERM;
    bool grown = tg_is_that_file(file, spool->id) && grow(spool, file, limit);
    int cause = errno;
    close(file);
    errno = cause;
    return grown;
}
