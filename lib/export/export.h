/* The exports. Each streams the selected events, logs the cause of a failure, and leaves no partial file. */
#ifndef TG_EXPORT_EXPORT_H
#define TG_EXPORT_EXPORT_H

#include "analysis/matching.h"
#include "work/team.h"

struct tg_export {
    const struct tg_trace *trace;
    const struct tg_selection *selection;
    const struct tg_matching *matching; /* of that selection */
    const char *path;
    bool faithful;
    const struct tg_team *team; /* whose processes all make the call, if it writes a folder */
};

bool tg_export_chrome(const struct tg_export *export);
bool tg_export_perfetto(const struct tg_export *export);
bool tg_export_kineto(const struct tg_export *export);
bool tg_export_chakra(const struct tg_export *export);

#endif
