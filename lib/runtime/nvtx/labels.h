/* Turns NVTX's attributes, domains and categories into an event's label, which is its name and arguments. */
#ifndef TG_RUNTIME_NVTX_LABELS_H
#define TG_RUNTIME_NVTX_LABELS_H

#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include "runtime/nccl/nccl.h"
#include "runtime/record.h"

struct tg_nvtx_domain {
    const char *name; /* It is NULL for the default domain. */
    bool is_nccl;
};

extern struct tg_nvtx_domain tg_nvtx_default_domain;

static inline struct tg_nvtx_domain *tg_nvtx_domain_of(nvtxDomainHandle_t handle)
{
    return handle ? (struct tg_nvtx_domain *)handle : &tg_nvtx_default_domain;
}

/* Libraries that create a domain of the same name share it. */
nvtxDomainHandle_t tg_nvtx_create_domain(const char *name);

/* Returns a copy that lasts as long as the process, and is shared by equal texts. Returns NULL for NULL, and
 * if memory runs out. */
const char *tg_nvtx_keep_string(const char *text);

void tg_nvtx_name_category(nvtxDomainHandle_t handle, uint32_t number, const char *name);

/* An event's label, with the storage that it points to. */
struct tg_nvtx_description {
    struct tg_label label;
    struct tg_new_arg args[4 + TG_NCCL_MAX_ARGS]; /* The 4 are domain, category, colour and payload. */
    char color[sizeof "#rrggbb"];
    char *converted; /* It holds the name as UTF-8, if the program gave a wide string. */
};

/* Fills the description. The caller gives its `converted` to tg_pool_free. */
void tg_nvtx_describe(struct tg_nvtx_description *description, const struct tg_nvtx_domain *domain,
                      const nvtxEventAttributes_t *attributes);

#endif
