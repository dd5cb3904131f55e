/* What torch_npu's files say about HCCL, Ascend's collective library.
 *
 * One layer of the file has a row for each group, with a slice for each operation. The rows after it are the
 * group's planes, and list the steps of those operations. The NPU's streams show the same steps as tasks:
 *
 *   Group NAME Communication   [ hcom_allReduce__428_0_1 ............... ]
 *   Plane 0                    [ Memcpy ][ Notify_Wait ][ Reduce_Inline ]
 *   Stream 4                   [ SDMA   ][ Notify Wait ][ SDMA          ] */
#ifndef TG_IMPORT_CHROME_HCCL_H
#define TG_IMPORT_CHROME_HCCL_H

#include "import/chrome/document.h"

#define TG_ASCEND_METADATA "profiler_metadata.json"

/* Fills the document's `has_connections`, `hccl_connections` and `hccl_sizes` from a slice that has no
 * category. This is done while the file is parsed, because a task may start before its operation does. */
void tg_hccl_survey(struct tg_document *document, const struct tg_draft *draft);

/* Adds the members that the profiler_metadata.json beside the trace's folder lists, if there is one. */
void tg_hccl_read_members(struct tg_document *document);

/* Returns the group of an operation. If the file does not state its size, that is a lower bound or TG_NONE.
 */
struct tg_group tg_hccl_group(const struct tg_document *document, const struct tg_file_record *record);

#endif
