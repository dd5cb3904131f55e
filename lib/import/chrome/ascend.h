/* The dialect of torch_npu's trace_view.json, for Huawei's Ascend NPUs.
 *
 * Its host events are Kineto's. The other events come from the profiler of CANN, Ascend's runtime. They have
 * no categories, and are known by the name of their process, which is called a layer here.
 *
 * An operation of HCCL (hccl.h) becomes one kernel. The tasks that carry it out become ranges, since as work
 * they would count its time twice, and its waits as compute. */
#ifndef TG_IMPORT_CHROME_ASCEND_H
#define TG_IMPORT_CHROME_ASCEND_H

#include <fts.h>

#include "import/chrome/ascend_launches.h"
#include "import/chrome/ascend_totals.h"
#include "import/chrome/kineto.h"

/* Whether this is one of the files and folders that torch_npu leaves around its trace. */
bool tg_ascend_hides(const FTSENT *entry);

/* Returns the rank of the profiler_info_RANK.json that lies beside the trace's folder, or TG_NONE. */
int64_t tg_ascend_rank_beside(const char *path);

/* The state of the walk through one document, which need not be Ascend's. */
struct tg_ascend {
    const struct tg_document *document;
    bool is_present;
    bool has_calls; /* CANN's calls tie the tasks to the host, as they do from profiler level 1. */
    bool has_several_devices;
    int64_t host_process;
    int64_t hardware_process;   /* or TG_NONE */
    struct tg_ascend_row *rows; /* one for each of the document's threads */
    struct tg_ascend_launches launches;
    struct tg_ascend_totals totals;
    int64_t operation_end, operation_step; /* of the operation of HCCL that began last */
};

void tg_ascend_start(struct tg_ascend *ascend, struct tg_document *document);

/* Corrects what tg_kineto_meaning made of a record. Records must come in the order of time. */
void tg_ascend_meaning(struct tg_ascend *ascend, const struct tg_file_record *record,
                       struct tg_meaning *meaning);

/* Takes an end of a HostToDevice arrow. Returns true, with a meaning, if it is to become a launch call. */
bool tg_ascend_launch(struct tg_ascend *ascend, const struct tg_file_record *flow,
                      struct tg_meaning *meaning);

/* Prints the notes of ascend_totals.h, and frees what the struct owns. */
void tg_ascend_finish(struct tg_ascend *ascend);

#endif
