/* The first stage of an import: it searches files and folders, asks the formats whose each file is, and notes
 * the rank and the iteration that each path gives. The list that it fills owns the paths. */
#ifndef TG_IMPORT_DISCOVERY_H
#define TG_IMPORT_DISCOVERY_H

#include "import/format.h"

/* Fills a zeroed list, and tells the user of each file that it skips. Returns false, after logging why, if no
 * trace was found, a file cannot be read, or `output` names an input. */
bool tg_find_import_files(struct tg_import_files *files, char *const *paths, size_t count,
                          const char *output);
void tg_import_files_free(struct tg_import_files *files);

#endif
