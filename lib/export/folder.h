/* An output folder whose files appear under their names only once all of them are complete. Until then they
 * are in a temporary folder. All processes of a team may write there, and its leader creates and moves it. */
#ifndef TG_EXPORT_FOLDER_H
#define TG_EXPORT_FOLDER_H

#include "export/output/output.h"
#include "work/team.h"

struct tg_folder {
    struct tg_path path, unfinished;
    struct tg_path inner; /* It is a folder within `unfinished`, or is empty. */
    bool existed;
    const struct tg_team *team;
};

/* All the team's processes must open and close the folder. Returns false on failure, with a message. */
bool tg_folder_open(struct tg_folder *folder, const char *path, const struct tg_team *team);

/* Announces the one folder of plain files that the leader will make within `unfinished`. */
void tg_folder_expect_inner(struct tg_folder *folder, const char *name);

/* Opens a file in the folder, as tg_output_open does. */
struct tg_output *tg_folder_create(const struct tg_folder *folder, const char *name_format, ...)
    __attribute__((format(printf, 2, 3)));

/* Gives the files their final paths if `keep` is set, or else removes them. It warns of older files in the
 * folder that match the wildcard pattern, since a reader would take them for part of the export. Returns
 * whether all were kept. */
bool tg_folder_close(struct tg_folder *folder, bool keep, const char *pattern);

#endif
