#include "core/comm_kernels.h"

#include <fnmatch.h>
#include <string.h>

#include "core/array.h"
#include "core/keywords.h"

/* A row has one of these in place of a kind if its pattern covers several kinds. */
enum {
    KIND_FROM_NAME = TG_OPERATION_KIND_COUNT,
    KIND_FROM_NAME_OR_LOCAL, /* if the name gives no kind, the kernel does not communicate */
};

enum {
    MAX_FUNCTION_LENGTH = 256
};

/* A pattern is a glob for the function's name with its namespaces. The first row that fits counts. Kernels
 * that only prepare or unpack local buffers are left out, and so are those that send without waiting. */
static const struct row {
    const char *pattern;
    int kind;
    uint8_t family;
} table[] = {
    /* NCCL, RCCL, MSCCL and HCCL */
    {"nccl[A-Z]*", KIND_FROM_NAME, TG_FAMILY_NCCL},
    {"nccl*kernel*", KIND_FROM_NAME, TG_FAMILY_BACKEND},
    {"nccl*", KIND_FROM_NAME_OR_LOCAL, TG_FAMILY_BACKEND},
    {"rccl*", KIND_FROM_NAME, TG_FAMILY_BACKEND},
    {"mscclKernel*", KIND_FROM_NAME, TG_FAMILY_BACKEND},
    {"hcom_*", KIND_FROM_NAME, TG_FAMILY_BACKEND},
    /* MSCCL++ */
    {"mscclpp::executionKernel", TG_NEIGHBOR_EXCHANGE},
    {"mscclpp::*", KIND_FROM_NAME_OR_LOCAL},
    /* vLLM, and the copies of its kernels in SGLang, FlashInfer and AITER */
    {"*cross_device_reduce_*", TG_ALL_REDUCE},
    {"*reduce_scatter_cross_device_*", TG_REDUCE_SCATTER},
    {"*allreduce_prototype_*", TG_ALL_REDUCE},
    /* SGLang */
    {"*all_reduce_*_shot_*kernel*", TG_ALL_REDUCE},
    /* TensorRT-LLM and FlashInfer */
    {"*[sS]hotAll[rR]educe*Kernel*", TG_ALL_REDUCE},
    {"*allreduce_fusion_kernel*", TG_ALL_REDUCE},
    {"*all_reduce_norm_kernel", TG_ALL_REDUCE},
    {"*rmsNormLamport*", TG_ALL_GATHER}, /* waits for the second half of a two-shot all-reduce */
    {"*moeAllToAllKernel", TG_ALL_TO_ALL},
    {"*moeA2ADispatchKernel", TG_ALL_TO_ALL},
    {"*moeA2ACombineKernel", TG_ALL_TO_ALL},
    {"*ulysses_a2a_kernel", TG_ALL_TO_ALL},
    {"flashinfer::*pcie_ipc::*", TG_ALL_REDUCE},
    {"flashinfer::*mixed_comm::*", KIND_FROM_NAME_OR_LOCAL},
    /* PyTorch's symmetric memory */
    {"*multimem_all_reduce_kernel", TG_ALL_REDUCE},
    {"*multimem_all_gather_kernel", TG_ALL_GATHER},
    {"*_shot_all_reduce_kernel*", TG_ALL_REDUCE},
    {"c10d::*barrier_kernel", TG_BARRIER},
    {"c10d::*wait_signal_kernel", TG_RECEIVE},
    {"c10d::*allToAllV*", TG_ALL_TO_ALL},
    /* DeepEP */
    {"deep_ep::*::dispatch", TG_ALL_TO_ALL},
    {"deep_ep::*::combine", TG_ALL_TO_ALL},
    {"deep_ep::*dispatch_impl", TG_ALL_TO_ALL},
    {"deep_ep::*combine_impl", TG_ALL_TO_ALL},
    {"deep_ep::*notify*", TG_BARRIER},
    {"deep_ep::*barrier*", TG_BARRIER},
    {"deep_ep::*clean_low_latency_buffer", TG_BARRIER},
    {"deep_ep::*pp_send_impl", TG_SEND},
    {"deep_ep::*pp_recv_impl", TG_RECEIVE},
    /* NVSHMEM */
    {"barrier_on_stream_kernel*", TG_BARRIER},
    {"sync_on_stream_kernel*", TG_BARRIER},
    {"alltoall_on_stream_kernel", TG_ALL_TO_ALL},
    {"broadcast_on_stream_kernel", TG_BROADCAST},
    {"fcollect_on_stream_kernel", TG_ALL_GATHER},
    {"rdxn_on_stream_kernel", TG_ALL_REDUCE},
    {"reducescatter_on_stream_kernel", TG_REDUCE_SCATTER},
    {"nvshmemi_signal_wait_until_on_stream_kernel", TG_RECEIVE},
};

static const char *past(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : text;
}

/* A name stays mangled if the traced process had no C++ library to demangle it. Each of its pieces is a
 * length followed by that many letters. */
static void copy_mangled_function(const char *name, char *function)
{
    size_t length = 0;
    for (name += strspn(name, "NL"); *name >= '1' && *name <= '9'; name += strspn(name, "L")) {
        char *piece;
        size_t size = strtoul(name, &piece, 10);
        size = strnlen(piece, size);
        name = piece + size;
        if (past(piece, "_GLOBAL__N") != piece || length + size + 2 >= MAX_FUNCTION_LENGTH)
            continue;
        if (length > 0) {
            function[length++] = ':';
            function[length++] = ':';
        }
        memcpy(function + length, piece, size);
        length += size;
    }
    function[length] = '\0';
}

/* Copies the function's name with its namespaces. Template arguments and parameters are left out, because
 * kernels that do not communicate also take a communication library's types. */
static void copy_function(const char *name, char *function)
{
    if (past(name, "_Z") != name) {
        copy_mangled_function(past(name, "_Z"), function);
        return;
    }
    size_t length = 0;
    for (name = past(name, "void "); length + 1 < MAX_FUNCTION_LENGTH; name++) {
        name = past(past(name, "(anonymous namespace)::"), "<unnamed>::");
        if (strchr("<(", *name))
            break;
        function[length++] = *name;
    }
    function[length] = '\0';
}

static bool is_added(const char *name, const char *function, const char *added)
{
    bool found = false;
    for (size_t length; !found && *(added += strspn(added, ", ")); added += length) {
        length = strcspn(added, ",");
        char *pattern = memcpy(tg_allocate(length + 1, 1), added, length);
        found = fnmatch(pattern, function, 0) == 0 || fnmatch(pattern, name, 0) == 0;
        free(pattern);
    }
    return found;
}

struct tg_comm_kernel tg_comm_kernel_named(const char *name, const char *added)
{
    char function[MAX_FUNCTION_LENGTH];
    copy_function(name, function);
    for (const struct row *row = table; row < table + TG_COUNT(table); row++) {
        if (fnmatch(row->pattern, function, 0) != 0)
            continue;
        bool is_from_name = row->kind == KIND_FROM_NAME || row->kind == KIND_FROM_NAME_OR_LOCAL;
        int64_t kind = is_from_name ? tg_operation_in_name(function) : row->kind;
        if (kind != TG_NONE || row->kind == KIND_FROM_NAME)
            return (struct tg_comm_kernel){true, row->family,
                                           (uint8_t)(kind == TG_NONE ? TG_NEIGHBOR_EXCHANGE : kind)};
    }
    if (!added || !is_added(name, function, added))
        return (struct tg_comm_kernel){false};
    /* Words such as "reduce" and "gather" mean many things in a kernel of an unknown library. */
    int64_t kind = tg_operation_in_name(function);
    bool is_plain = kind != TG_NONE && tg_operation_pattern(kind) == TG_PATTERN_ALL;
    return (struct tg_comm_kernel){true, TG_FAMILY_CUSTOM, (uint8_t)(is_plain ? kind : TG_NEIGHBOR_EXCHANGE)};
}
