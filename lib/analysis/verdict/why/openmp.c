#include "analysis/verdict/why/openmp.h"

#include <fnmatch.h>
#include <string.h>

static bool is_in_libc(const struct tg_frames *frames, const struct tg_place *place)
{
    return fnmatch("lib@(c|pthread)[.-]*", basename(tg_frames_string(frames, place->module)), FNM_EXTMATCH) ==
           0;
}

static bool takes_a_lock(const struct tg_frames *frames, const struct tg_place *place)
{
    return fnmatch("*_@(lock|critical|atomic|ordered)*", tg_frames_string(frames, place->function),
                   FNM_EXTMATCH) == 0;
}

/* What OpenMP's library calls is a parallel region, unless it is libc. Otherwise the call into that library
 * says what the thread waits for. */
enum tg_openmp_role tg_openmp_role_of(const struct tg_frames *frames, const struct tg_place *const *stack,
                                      size_t depth)
{
    size_t end = depth;
    while (end > 0 && stack[end - 1]->owner != TG_OPENMP_CODE)
        end--;
    if (end == 0)
        return TG_OUTSIDE_OPENMP;
    if (end < depth && !is_in_libc(frames, stack[end]))
        return TG_IN_A_REGION;
    size_t entry = end - 1;
    while (entry > 0 && stack[entry - 1]->owner == TG_OPENMP_CODE)
        entry--;
    return takes_a_lock(frames, stack[entry]) ? TG_WAITS_FOR_LOCK : TG_WAITS_FOR_TEAM;
}
