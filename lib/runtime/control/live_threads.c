#include "runtime/control/live_threads.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#define FILE_NAME "threads"

/* A mapping must begin at a multiple of the system's page size, which is at most 64 KiB. */
#define PAGE_STRIDE ((sizeof(struct tg_live_page) + 0xffff) & ~(size_t)0xffff)

int tg_live_entry_count(const struct tg_live_view *view)
{
    uint32_t added = view->control->live_state.added_pages;
    return (int)(1 + TG_MIN(added, TG_LIVE_PAGES - 1)) * TG_LIVE_PAGE_THREADS;
}

/* No path is built, since this may run on a thread with a very small stack. */
static int open_file(const struct tg_control *control)
{
    int folder = open(control->setup.folder.text, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return -1;
    int file = openat(folder, FILE_NAME, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    close(folder);
    return file;
}

/* Maps a page after the first, and creates it if it is new. Its storage is reserved first, because touching a
 * page that a full disk cannot hold would raise SIGBUS. */
static struct tg_live_page *map_page(const struct tg_control *control, int number)
{
    size_t end = (size_t)number * PAGE_STRIDE;
    int file = tg_file_size_allowed(end) ? open_file(control) : -1;
    if (file < 0)
        return NULL;
    void *page = MAP_FAILED;
    off_t offset = (off_t)(end - PAGE_STRIDE);
    if (posix_fallocate(file, offset, PAGE_STRIDE) == 0)
        page = mmap(NULL, sizeof(struct tg_live_page), PROT_READ | PROT_WRITE, MAP_SHARED, file, offset);
    close(file);
    return page == MAP_FAILED ? NULL : page;
}

static struct tg_live_page *page_at(struct tg_live_view *view, int number)
{
    if (number == 0)
        return &view->control->live_state.first_page;
    struct tg_live_page *none = NULL, *page = view->pages[number] ? NULL : map_page(view->control, number);
    if (page && !atomic_compare_exchange_strong(&view->pages[number], &none, page))
        munmap(page, sizeof *page);
    return view->pages[number];
}

struct tg_live_entry tg_live_entry_at(struct tg_live_view *view, int index)
{
    page_at(view, index / TG_LIVE_PAGE_THREADS);
    return tg_live_mapped_entry(view, (unsigned)index);
}

static void clear(struct tg_live_thread *live)
{
    live->depth = live->wait_count = live->call = live->polling_call = 0;
    live->moves++;
    for (int i = 0; i < TG_LIVE_SPANS; i++)
        live->spans[i].id = 0;
}

int tg_live_claim_thread(struct tg_live_view *view)
{
    _Atomic uint32_t *added = &view->control->live_state.added_pages;
    pid_t self = getpid();
    for (int number = 0; number < TG_LIVE_PAGES; number++) {
        struct tg_live_page *page = page_at(view, number);
        if (!page)
            break;
        uint32_t before = (uint32_t)number - 1;
        if (number > 0 && *added == before)
            atomic_compare_exchange_strong(added, &before, (uint32_t)number);
        int index = tg_live_claim(page->owners, 0, TG_LIVE_PAGE_THREADS, self);
        if (index != TG_NONE) {
            clear(&page->threads[index]);
            return number * TG_LIVE_PAGE_THREADS + index;
        }
    }
    return TG_NONE;
}

static void release(_Atomic pid_t *owners, int count, pid_t self)
{
    for (int i = 0; i < count; i++)
        if (owners[i] == self)
            owners[i] = 0;
}

void tg_live_release_own(struct tg_control *control)
{
    struct tg_live_state *live_state = &control->live_state;
    pid_t self = getpid();
    release(live_state->comm_owners, TG_LIVE_COMMS, self);
    release(live_state->first_page.owners, TG_LIVE_PAGE_THREADS, self);
    for (int number = 1; number < TG_LIVE_PAGES && (uint32_t)number <= live_state->added_pages; number++) {
        struct tg_live_page *page = map_page(control, number);
        if (page) {
            release(page->owners, TG_LIVE_PAGE_THREADS, self);
            munmap(page, sizeof *page);
        }
    }
}
