/* Reads PyTorch's Flight Recorder dumps into a snapshot, which `hang` diagnoses like a job's own states.
 *
 *     files.h           finds the files, and takes each one's rank from its name
 *     dump.h            reads one file:
 *       pickle.h, json.h  -> plain values (value.h), of which only one entry is in memory at a time
 *       entry.h           -> an operation
 *       queues.h          -> the first unfinished operation of each group and of each peer
 *       restarts.h        -> only the groups of the latest init_process_group
 *       statuses.h        -> the counts of groups that have no entries
 *     runs.h            sets the dumps of earlier runs aside
 *     groups.h          puts the groups together from all dumps
 */
#ifndef TG_IMPORT_FLIGHT_RECORDER_FOLDER_H
#define TG_IMPORT_FLIGHT_RECORDER_FOLDER_H

#include "analysis/hang/snapshot.h"

/* Whether the path is a folder, or a file that begins like a pickle or like JSON. */
bool tg_may_name_dumps(const char *path);

/* Takes a folder with its subfolders, or one dump, which stands for the files beside it whose names differ
 * only in the rank. Logs each file that it skips or cannot read. Returns false, after logging why, if there
 * is nothing to diagnose. Otherwise the caller closes the snapshot. */
bool tg_read_dumps(struct tg_snapshot *snapshot, const char *path);

#endif
