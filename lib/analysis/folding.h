/* Keeps an analysis small when a program puts a counter into its names, and so has millions of them. The
 * analysis gives up once it has met TG_MAX_NAMES, has the costly names chosen, and starts again. Every other
 * name is then folded, and all sums stay exact:
 *
 *     a costly name                      "batch 7"     stays as it is
 *     one of a costly family             "batch 8"     becomes "batch *"
 *     the rest                                         becomes TG_OTHER_NAMES
 *
 * A zeroed struct folds nothing. Its owner calls tg_folding_free. */
#ifndef TG_ANALYSIS_FOLDING_H
#define TG_ANALYSIS_FOLDING_H

#include "store/cursor.h"

#define TG_OTHER_NAMES "(other names)"

enum {
    TG_MAX_NAMES = 1 << 17
};

struct tg_folding {
    bool is_chosen, folds;
    struct tg_map names, families; /* These are the hashes of those that are kept. */
    int64_t most_folded;           /* No folded name has a larger total on any rank, in one kind of event. */
};

/* Whether an analysis that has met this many names must give up. */
static inline bool tg_needs_folding(const struct tg_folding *folding, const struct tg_names *names)
{
    return !folding->is_chosen && names->offsets.count > TG_MAX_NAMES;
}

/* Reads the trace, and adds its costly names to those that are kept. Returns false, with a message, for a
 * damaged trace. */
bool tg_choose_names(struct tg_folding *folding, const struct tg_trace *trace,
                     const struct tg_selection *selection);

struct tg_family {
    char text[256];
};

/* Returns the name with a star for each number in it. The result lies in `family`. */
const char *tg_family_of(const char *name, struct tg_family *family);

/* Returns the name under which the event counts, which may lie in `storage`. Threads may share a folding. */
const char *tg_folded_name(const struct tg_folding *folding, const char *name, struct tg_family *storage);

void tg_folding_free(struct tg_folding *folding);

#endif
