#include "import/chrome/doubts.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "core/text.h"
#include "import/report.h"
#include "import/text.h"

struct tg_doubted_row {
    const char *device; /* This is the title of the row's process if that is a device, and otherwise NULL. */
    bool is_gpu;        /* Kineto calls the devices of CUDA and ROCm so. */
    uint32_t checked_category;
};

/* Kineto labels a device "GPU 0" or "XPU 0". JAX and TensorFlow name its process "/device:TPU:0". */
static const char *device_title(const struct tg_document *document, int64_t pid)
{
    const char *label = tg_document_name(document, &document->process_labels, (uint64_t)pid);
    size_t letters = strspn(label, "ABCDEFGHIJKLMNOPQRSTUVWXYZ");
    if (letters > 0 && label[letters] == ' ' &&
        tg_parse_number(label + letters + 1, INT32_MAX, &(int64_t){0}))
        return tg_starts_with(label, "CPU") ? NULL : label;
    const char *name = tg_document_name(document, &document->process_names, (uint64_t)pid);
    return strstr(name, "/device:") && !strstr(name, "/device:CPU") ? name : NULL;
}

void tg_doubts_start(struct tg_doubts *doubts, const struct tg_document *document)
{
    *doubts = (struct tg_doubts){document, tg_allocate(document->threads.count, sizeof *doubts->rows)};
    for (size_t i = 0; i < document->threads.count; i++) {
        const char *title = device_title(document, document->threads.items[i].pid);
        doubts->rows[i] = (struct tg_doubted_row){title, title && tg_starts_with(title, "GPU ")};
    }
}

static void suspect(struct tg_doubts *doubts, const char *what, const char *name)
{
    if (!*doubts->accelerator)
        snprintf(doubts->accelerator, sizeof doubts->accelerator, "the %s \"%.*s\"", what, TG_MAX_QUOTED_NAME,
                 name);
}

/* Each backend of Kineto names its categories after itself, as in xpu_runtime and mlu_memcpy. */
static bool is_of_other_backend(const char *category)
{
    static const char *const endings[] = {"_runtime", "_driver", "_memcpy", "_memset", "_ccp_events"};
    const char *ending = strchr(category, '_');
    if (!ending || tg_starts_with(category, "cuda_") || tg_starts_with(category, "gpu_"))
        return false;
    for (size_t i = 0; i < TG_COUNT(endings); i++)
        if (strcmp(ending, endings[i]) == 0)
            return true;
    return strcmp(category, "hpu_op") == 0;
}

/* Some ports of Kineto keep CUDA's categories, and differ only in calls such as musaLaunchKernel. */
static bool launches_on_other_backend(const char *call)
{
    call += strspn(call, "_");
    return !tg_starts_with(call, "cu") && !tg_starts_with(call, "hip") && strstr(call, "LaunchKernel");
}

static void check_accelerator(struct tg_doubts *doubts, const struct tg_file_record *record,
                              const struct tg_meaning *meaning, const char *name)
{
    const struct tg_interned *interned = &doubts->document->interned;
    const char *category = tg_record_text(record, interned, record->category);
    struct tg_doubted_row *row = &doubts->rows[record->thread];
    if (record->category != row->checked_category && is_of_other_backend(category))
        suspect(doubts, "category", category);
    row->checked_category = record->category & TG_OWN_TEXT ? TG_STRING_EMPTY : record->category;
    if (tg_is_cuda_call(meaning->kind) && launches_on_other_backend(name))
        suspect(doubts, "call", name);
    doubts->kernels += meaning->kind == TG_KERNEL ? 1 : 0;

    bool is_range = meaning->kind == TG_RANGE || meaning->kind == TG_OPERATOR;
    /* CUPTI's counters come as ranges on the GPU's rows, and only repeat its kernels. */
    bool is_misplaced = is_range && row->device && !tg_starts_with(category, "cuda_");
    if (row->device && (is_misplaced || !row->is_gpu))
        suspect(doubts, "device", row->device);
    /* A file need not name its processes, but only a device's events have both of these. */
    if (meaning->kind == TG_RANGE && meaning->keeps_category && !row->device &&
        tg_record_integer(record, interned, TG_STRING_DEVICE, TG_NONE) >= 0 &&
        tg_record_integer(record, interned, TG_STRING_STREAM, TG_NONE) >= 0 &&
        !tg_starts_with(category, "cuda_")) {
        is_misplaced = true;
        suspect(doubts, "category", category);
    }
    if (is_misplaced && doubts->misplaced++ == 0)
        tg_copy_text(doubts->first_misplaced, sizeof doubts->first_misplaced, name);
}

void tg_doubts_see(struct tg_doubts *doubts, const struct tg_file_record *record,
                   const struct tg_meaning *meaning)
{
    const char *name = tg_record_text(record, &doubts->document->interned, record->name);
    check_accelerator(doubts, record, meaning, name);
    if (tg_is_gpu_work(meaning->kind))
        tg_covering_see(&doubts->covering, &meaning->track,
                        &(struct tg_event){record->start, record->duration,
                                           .correlation = meaning->correlation, .kind = meaning->kind},
                        name);
}

static void report_accelerator(const struct tg_doubts *doubts)
{
    char misplaced[256] = "", kernels[256] = "";
    if (doubts->misplaced > 0)
        snprintf(misplaced, sizeof misplaced,
                 "; GPU time leaves out %" PRId64 " device event%s, such as \"%s\", taken for the host's",
                 doubts->misplaced, tg_plural(doubts->misplaced), doubts->first_misplaced);
    if (doubts->kernels > 0)
        snprintf(kernels, sizeof kernels,
                 "; of its %" PRId64 " kernel%s, any that communicate may count as compute, "
                 "unless --comm-kernels names them",
                 doubts->kernels, tg_plural(doubts->kernels));
    tg_report(doubts->document->path, "note: %s is of an accelerator that is not understood%s%s%s",
              doubts->accelerator, misplaced, kernels,
              *misplaced || *kernels ? "" : "; none of its work was recognised");
}

void tg_doubts_finish(struct tg_doubts *doubts)
{
    if (*doubts->accelerator)
        report_accelerator(doubts);
    tg_covering_finish(&doubts->covering, doubts->document->path);
    free(doubts->rows);
}
