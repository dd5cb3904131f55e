/* An output folder whose files appear under their names only once all of them are whole. */
#ifndef TG_EXPORT_FOLDER_H
#define TG_EXPORT_FOLDER_H

#include "export/output/output.h"
#include "work/team.h"

struct tg_folder {
    struct tg_path path, unfinished;
    bool existed;
    const struct tg_team *team;
};

/* All the team's processes open and close it. False on failure, with a message. */
bool tg_folder_open(struct tg_folder *folder, const char *path, const struct tg_team *team);

/* As tg_output_open. */
struct tg_output *tg_folder_create(const struct tg_folder *folder, const char *name_format, ...)
    __attribute__((format(printf, 2, 3)));

/* Moves the files into place if `keep` is set, or else removes them. Warns of older files in the folder that
 * match the wildcard pattern, and that a reader would take for part of the export. True if all are kept. */
bool tg_folder_close(struct tg_folder *folder, bool keep, const char *pattern);

#endif
