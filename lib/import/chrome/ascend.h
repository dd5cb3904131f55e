/* The dialect of torch_npu's trace_view.json, for Huawei's Ascend NPUs.
 *
 * Its host events are Kineto's. The other events come from the profiler of CANN, Ascend's runtime. They have
 * no categories, and are known by the name of their process, which is called a layer here. HCCL is Ascend's
 * collective library, and the names of its operations begin with hcom_. */
#ifndef TG_IMPORT_CHROME_ASCEND_H
#define TG_IMPORT_CHROME_ASCEND_H

#include <fts.h>

#include "import/chrome/kineto.h"

/* Whether this is one of the files and folders that torch_npu leaves around its trace. */
bool tg_ascend_hides(const FTSENT *entry);

/* Returns the rank of the profiler_info_RANK.json that lies beside the trace's folder, or TG_NONE. */
int64_t tg_ascend_rank_beside(const char *path);

struct tg_ascend {
    bool is_present;
    bool lists_operations; /* A layer of its own lists the collectives. */
    int64_t host_process;
    int64_t hardware_process; /* It is TG_NONE unless there is exactly one. */
};

struct tg_ascend tg_ascend_detect(const struct tg_document *document);

/* Corrects what tg_kineto_meaning made of a record. */
void tg_ascend_meaning(const struct tg_ascend *ascend, const struct tg_document *document,
                       const struct tg_file_record *record, struct tg_meaning *meaning);

/* Returns a hash of the name of an hcom_ kernel's communicator. */
uint64_t tg_ascend_group(const struct tg_document *document, const struct tg_file_record *record);

#endif
