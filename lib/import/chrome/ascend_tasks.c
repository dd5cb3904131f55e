#include "import/chrome/ascend_tasks.h"

#include <string.h>

#include "core/array.h"
#include "core/keywords.h"
#include "core/model.h"
#include "import/text.h"

/* Returns TG_NONE if the name of a kind or a type says nothing, as Other and N/A do. */
static int64_t task_of_kind(const char *kind)
{
    static const struct tg_keyword keywords[] = {{"aicore", TG_TASK_COMPUTES},
                                                 {"aivec", TG_TASK_COMPUTES},
                                                 {"mixai", TG_TASK_COMPUTES},
                                                 {"hccl", TG_TASK_COMMUNICATES},
                                                 {"communication", TG_TASK_COMMUNICATES},
                                                 {"aicpu", TG_TASK_COMPUTES},
                                                 {"kernel", TG_TASK_COMPUTES},
                                                 {"reduceasync", TG_TASK_COMMUNICATES},
                                                 {"rdma", TG_TASK_COMMUNICATES},
                                                 {"ubdma", TG_TASK_COMMUNICATES},
                                                 {"ccu", TG_TASK_COMMUNICATES},
                                                 {"notify", TG_TASK_NOTIFIES},
                                                 {"memcpy", TG_TASK_COPIES},
                                                 {"memcopy", TG_TASK_COPIES},
                                                 {"dma", TG_TASK_COPIES},
                                                 {"memset", TG_TASK_FILLS},
                                                 {"event", TG_TASK_CONTROLS},
                                                 {"writevalue", TG_TASK_CONTROLS},
                                                 {"placeholder", TG_TASK_CONTROLS},
                                                 {"aiv", TG_TASK_COMPUTES},
                                                 {"aic", TG_TASK_COMPUTES},
                                                 {"dsa", TG_TASK_COMPUTES}};
    return tg_find_keyword(kind, "", keywords, TG_COUNT(keywords));
}

/* No operator's name is all capitals, or has a space. */
bool tg_is_named_for_its_kind(const char *name, const char *type)
{
    return name[strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_/")] == '\0' || strchr(name, ' ') ||
           strcmp(name, type) == 0 || strcmp(name, "MemcopyAsync") == 0;
}

enum tg_ascend_task tg_ascend_task(const char *name, const char *type)
{
    /* HCCL can run an operation as a kernel on the vector cores or the AI CPU. The program's own copies also
     * run on the SDMA engine, but are named MEMCPY_ASYNC. */
    if (tg_starts_with(name, "hcom_") || strstr(name, "AivKernel") || strstr(name, "AicpuKernel") ||
        tg_starts_with(name, "SDMA"))
        return TG_TASK_COMMUNICATES;
    int64_t by_type = task_of_kind(type);
    if (by_type == TG_TASK_COMPUTES || by_type == TG_TASK_COMMUNICATES)
        return by_type;
    if (!tg_is_named_for_its_kind(name, type))
        return by_type != TG_NONE ? by_type : TG_TASK_COMPUTES;
    int64_t by_name = task_of_kind(name);
    if (by_name != TG_NONE)
        return by_name;
    return by_type != TG_NONE ? by_type : TG_TASK_CONTROLS;
}
