/* The exports, each of which has a folder here and a row in tools/convert.c. An export reads the selected
 * events in order. If it fails, it logs the cause, leaves no partial file and returns false. It only borrows
 * what tg_export points to. */
#ifndef TG_EXPORT_EXPORT_H
#define TG_EXPORT_EXPORT_H

#include "analysis/matching.h"
#include "work/team.h"

struct tg_export {
    const struct tg_trace *trace;
    const struct tg_selection *selection;
    const struct tg_matching *matching; /* It is the matching of that selection. */
    const char *path;
    bool faithful;
    const struct tg_team *team; /* All of its processes call the export. */
};

bool tg_export_chrome(const struct tg_export *export);
bool tg_export_perfetto(const struct tg_export *export);
bool tg_export_kineto(const struct tg_export *export);
bool tg_export_chakra(const struct tg_export *export);
bool tg_export_otf2(const struct tg_export *export); /* Only a build with TG_HAVE_OTF2 has it. */

#endif
