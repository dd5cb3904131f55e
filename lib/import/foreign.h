/* Names the files that users give to `import` and that no format reads, and says what to do with them. */
#ifndef TG_IMPORT_FOREIGN_H
#define TG_IMPORT_FOREIGN_H

#include "import/format.h"

#define TG_SQLITE_MAGIC "SQLite format 3"
#define TG_NSIGHT_REPORT_MAGIC "NVIDIA Tegra Profiler Report"

/* Each of these completes "it is". */
#define TG_TORCH_NPU_DATABASE \
    "a database of torch_npu, which is not read; profile with export_type=ExportType.Text for a " \
    "trace_view.json"
#define TG_ROCPROF_OUTPUT "rocprof's output, which is not read; torch.profiler's traces of ROCm are"

/* Says whether a folder's file is worth a look, although no format reads it. */
bool tg_may_be_foreign(const char *name);

/* Each returns an allocated text that completes "it is", or NULL. An archive may hide any format's file, so
 * the first is asked before the formats, and the second after them. */
char *tg_describe_archive(const struct tg_import_probe *probe);
char *tg_describe_foreign(const struct tg_import_probe *probe);

/* Returns the start of the path of any trace that makes a foreign file redundant, as a length. */
size_t tg_foreign_stem(const char *path);

#endif
