#include "analysis/known_names.h"

#include <fnmatch.h>
#include <string.h>

#include "core/array.h"
#include "core/model.h"

/* The profiler strips sys.path from a file's name, so a library can be recognised only by its top-level
 * module. Each name here has a space before and after it. */
static const char libraries[] =
    " torch torchvision torchaudio torchdata triton numpy scipy pandas pyarrow PIL h5py mpi4py fsspec tqdm"
    " requests urllib3 botocore boto3 yaml lightning pytorch_lightning lightning_fabric accelerate "
    "tracegather"
    " _weakrefset abc asyncio codecs collections concurrent contextlib copy copyreg csv dataclasses enum"
    " functools genericpath glob gzip http importlib inspect json logging multiprocessing os pathlib pickle"
    " posixpath queue random re runpy selectors shutil socket ssl subprocess tarfile tempfile threading"
    " traceback typing urllib warnings weakref zipfile ";

bool tg_parse_frame(const char *name, struct tg_python_frame *frame)
{
    const char *line = strstr(name, ".py(");
    if (!line)
        return false;
    line += strlen(".py(");
    char *end;
    *frame = (struct tg_python_frame){name, NULL, (int)(line - 1 - name), strtol(line, &end, 10)};
    if (end == line || strncmp(end, "): ", strlen("): ")) != 0)
        return false;
    frame->function = end + strlen("): ");
    return true;
}

enum tg_owner tg_owner_of_python_file(const char *path)
{
    /* The first row that fits counts. */
    static const struct {
        const char *pattern;
        enum tg_owner owner;
    } rules[] = {
        {"*-packages/tracegather/*", TG_TRACER_CODE},
        {"*/lib/python/tracegather/*", TG_TRACER_CODE},
        {"*" TG_HOOKS_PACKAGE "*", TG_TRACER_CODE},
        /* `python -m mpi4py` runs the whole program inside these two. */
        {"*/mpi4py/__main__.py", TG_LIBRARY_CODE},
        {"*/mpi4py/run.py", TG_LIBRARY_CODE},
        {"*/mpi4py/*", TG_MPI_CODE},
        {"*site-packages/*", TG_LIBRARY_CODE},
        {"*dist-packages/*", TG_LIBRARY_CODE},
        {"*/lib/python[23]*", TG_LIBRARY_CODE},
        {"*/lib64/python[23]*", TG_LIBRARY_CODE},
        {"<frozen *", TG_LIBRARY_CODE},
    };
    for (size_t i = 0; i < TG_COUNT(rules); i++)
        if (fnmatch(rules[i].pattern, path, 0) == 0)
            return rules[i].owner;
    return TG_OWN_CODE;
}

bool tg_is_own_frame(const char *name)
{
    struct tg_python_frame frame;
    if (!tg_parse_frame(name, &frame) || tg_owner_of_python_file(name) != TG_OWN_CODE)
        return false;
    char word[32] = " ";
    size_t length = strcspn(name, "/.");
    if (length == 0 || length + 3 > sizeof word)
        return true;
    memcpy(word + 1, name, length);
    word[length + 1] = ' ';
    return !strstr(libraries, word);
}

bool tg_is_frameworks_range(const char *name)
{
    static const char *const prefixes[] = {"enumerate(DataLoader)#",
                                           "Optimizer.",
                                           "DistributedDataParallel.",
                                           "FullyShardedDataParallel.",
                                           "FSDP::",
                                           "Torch-Compiled Region",
                                           "## Call CompiledFxGraph",
                                           "nccl",
                                           "gloo:",
                                           "c10d::",
                                           "aten::"};
    for (size_t i = 0; i < TG_COUNT(prefixes); i++)
        if (*name == *prefixes[i] && strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return false;
}

bool tg_is_of_torch(const struct tg_item *item)
{
    const struct tg_arg *domain = tg_find_arg(item->batch, item->event, TG_KEY_DOMAIN, TG_ARG_TEXT);
    return domain && strcmp(tg_batch_string(item->batch, domain->value), TG_TORCH_DOMAIN) == 0;
}

bool tg_names_computing_phase(const char *name)
{
    return strcmp(name, "forward") == 0 || strcmp(name, "backward") == 0 || strcmp(name, "optimizer") == 0;
}

bool tg_is_computing_phase(const struct tg_item *item)
{
    return tg_is_phase(item) && tg_names_computing_phase(item->name);
}

bool tg_loads_ahead(const struct tg_item *item)
{
    const struct tg_arg *workers =
        tg_is_phase(item) ? tg_find_arg(item->batch, item->event, TG_KEY_WORKERS, TG_ARG_INTEGER) : NULL;
    return workers && workers->value > 0;
}

bool tg_is_nccl_event(const char *kernel)
{
    return strncmp(kernel, TG_NCCL_EVENT_PREFIX, strlen(TG_NCCL_EVENT_PREFIX)) == 0;
}

bool tg_is_nccl_call(const char *range)
{
    return strncmp(range, "nccl", 4) == 0 && range[4] >= 'A' && range[4] <= 'Z';
}

bool tg_is_input(const char *name)
{
    static const char *const patterns[] = {"*data*load*",
                                           "*load*data*",
                                           "*data*fetch*",
                                           "*fetch*data*",
                                           "*read*data*",
                                           "*get?batch*",
                                           "*next?batch*",
                                           "*load?batch*",
                                           "*fetch?batch*",
                                           "*prepare?batch*",
                                           "*input?pipeline*",
                                           "*: __getitem__",
                                           "read[_ ]*",
                                           "*: read_*",
                                           "read",
                                           "load",
                                           "data",
                                           "input"};
    for (size_t i = 0; i < TG_COUNT(patterns); i++)
        if (fnmatch(patterns[i], name, FNM_CASEFOLD) == 0)
            return true;
    return false;
}

bool tg_is_prefetching_loader(const char *name)
{
    return strstr(name, "MultiProcessingDataLoaderIter") != NULL;
}
