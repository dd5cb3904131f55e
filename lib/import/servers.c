#include "import/servers.h"

#include <string.h>

#include "import/report.h"
#include "import/text.h"

/* SGLang writes "-DP-1" and vLLM "dp1_". */
int64_t tg_replica_in_path(const char *path)
{
    static const char *const prefixes[] = {"replica", "dp"};
    const char *name = basename(path);
    int64_t replica = TG_NONE;
    /* Each server in a folder of its own may number its replicas again. */
    for (size_t i = 0; i < TG_COUNT(prefixes); i++) {
        int64_t number = tg_number_after(name, strlen(name), prefixes[i], TG_PREFIX_AT_WORD);
        number = number != TG_NONE ? number : tg_number_in_folders(path, prefixes[i]);
        if (number != TG_NONE)
            replica = TG_MAX(replica, 0) + (i == 0 ? (number + 1) << 31 : number);
    }
    return replica;
}

/* Returns what an inference server's file is if its name shows that it does not belong to the job, or else
 * NULL. Its content cannot tell, since a merged file repeats the head of one rank's. */
static const char *server_file_named(const char *path)
{
    const char *name = basename(path);
    if (strstr(path, "capture_traces/"))
        return "of the server's start, when it captured its CUDA graphs";
    if (tg_number_after(name, strlen(name), "rank", TG_PREFIX_ANYWHERE) != TG_NONE)
        return NULL;
    return strcasestr(name, "merged")  ? "merged from the ranks' files"
           : strstr(name, "async_llm") ? "the file of the server's front end, which is no rank"
                                       : NULL;
}

void tg_skip_server_files(struct tg_import_files *files)
{
    struct tg_import_file *traces = files->traces.items;
    size_t kept = 0, of_ranks = 0;
    for (size_t i = 0; i < files->traces.count; i++)
        of_ranks += server_file_named(traces[i].path) == NULL;
    for (size_t i = 0; of_ranks > 0 && i < files->traces.count; i++) {
        const char *description = server_file_named(traces[i].path);
        if (description) {
            tg_report(traces[i].path, "skipped: by its name, it is %s", description);
            free(traces[i].path);
        } else {
            traces[kept++] = traces[i];
        }
    }
    if (of_ranks > 0)
        files->traces.count = kept;
    else if (files->traces.count == 1 && strcasestr(basename(traces->path), "merged"))
        tg_report(traces->path, "warning: all its processes are taken for one rank; if it is merged from "
                                "several ranks' files, import those instead");
}
