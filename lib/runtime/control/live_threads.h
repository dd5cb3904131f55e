/* Finds and claims the entries of a rank's threads in the live state (live_state.h). They lie in pages. The
 * first is in the control block, and the rest are in a file of the spool folder, which grows when every entry
 * is taken. So a rank with few threads pays nothing for the ranks with many.
 *
 * A view is one process's mappings of those pages. They are never unmapped, and its threads share them with
 * no lock. The functions keep no descriptor open, and may change errno. */
#ifndef TG_RUNTIME_CONTROL_LIVE_THREADS_H
#define TG_RUNTIME_CONTROL_LIVE_THREADS_H

#include "runtime/control/control.h"

/* Every field but the control block must be zero at first. */
struct tg_live_view {
    struct tg_control *control;
    struct tg_live_page *_Atomic pages[TG_LIVE_PAGES];
};

/* Both pointers are NULL if the entry's page cannot be reached. */
struct tg_live_entry {
    _Atomic pid_t *owner;
    struct tg_live_thread *live;
};

/* Returns how many entries the rank has now, free or taken. */
int tg_live_entry_count(const struct tg_live_view *view);

/* Returns the entry if the view has mapped its page, and none for TG_NONE. It makes no system call. */
static inline struct tg_live_entry tg_live_mapped_entry(const struct tg_live_view *view, unsigned index)
{
    struct tg_live_page *page = index < TG_LIVE_PAGE_THREADS ? &view->control->live_state.first_page
                                : index < TG_LIVE_THREADS    ? view->pages[index / TG_LIVE_PAGE_THREADS]
                                                             : NULL;
    index %= TG_LIVE_PAGE_THREADS;
    return page ? (struct tg_live_entry){&page->owners[index], &page->threads[index]}
                : (struct tg_live_entry){0};
}

/* Returns an entry below tg_live_entry_count, after mapping its page if need be. */
struct tg_live_entry tg_live_entry_at(struct tg_live_view *view, int index);

/* Claims an empty entry for this process. Returns its index, or TG_NONE if no more pages can be had. */
int tg_live_claim_thread(struct tg_live_view *view);

/* Frees this process's entries, of communicators too. After an exec they still describe the previous
 * program. */
void tg_live_release_own(struct tg_control *control);

#endif
