#include "runtime/torch/startup.h"

#include <stdio.h>
#include <string.h>

#include "core/log.h"
#include "runtime/current.h"
#include "runtime/objects.h"

static bool was_offered, has_hooks;

static int find_unstarted_python(struct dl_phdr_info *info, size_t size, void *is_recent)
{
    (void)size;
    struct tg_object object = tg_object_read(info);
    int (*is_initialized)(void);
    *(void **)&is_initialized = tg_object_function(&object, "Py_IsInitialized");
    /* This function came with Python 3.9, the oldest that can run the hooks. */
    *(bool *)is_recent = is_initialized && tg_object_function(&object, "PyInterpreterState_Get");
    return is_initialized && !is_initialized();
}

void tg_torch_offer_hooks(void)
{
    bool is_recent;
    was_offered = tg_records(TG_SOURCE_TORCH) && dl_iterate_phdr(find_unstarted_python, &is_recent);
    if (!was_offered || !is_recent)
        return;
    struct tg_path folder = tg_path_installed(TG_STARTUP_FOLDER);
    const char *rest = getenv("PYTHONPATH");
    char *joined;
    /* A parent that ignored the variable has left our folder in it. The variable cannot quote a colon. */
    if ((rest && strstr(rest, folder.text) == rest) || strchr(folder.text, ':') ||
        asprintf(&joined, "%s%s%s", folder.text, rest && *rest ? ":" : "", rest ? rest : "") < 0)
        return;
    setenv("PYTHONPATH", joined, 1);
    free(joined);
}

void tg_torch_note_hooks(void)
{
    has_hooks = true;
}

static int is_pytorch(struct dl_phdr_info *info, size_t size, void *unused)
{
    (void)size, (void)unused;
    return strstr(info->dlpi_name, "/libtorch_python.so") != NULL;
}

void tg_torch_explain_missing_hooks(void)
{
    if (was_offered && !has_hooks && tg_records(TG_SOURCE_TORCH) && tg_session->launch.rank == 0 &&
        dl_iterate_phdr(is_pytorch, NULL))
        tg_log("PyTorch's steps, phases and gloo's operations were not recorded: that takes Python 3.9 or "
               "later, without -I, -E or -S, and no colon in tracegather's own path");
}
