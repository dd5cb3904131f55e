#include "runtime/nvtx/labels.h"

#include <string.h>

#include "core/pool.h"

struct tg_nvtx_category {
    struct tg_nvtx_category *next;
    uint32_t number;
    char name[];
};

struct tg_nvtx_domain tg_nvtx_default_domain;
static struct tg_nvtx_domain *_Atomic domains;

static void add_arg(struct tg_nvtx_description *description, struct tg_new_arg arg)
{
    description->args[description->label.arg_count++] = arg;
}

static void add_text(struct tg_nvtx_description *description, const char *key, const char *text)
{
    add_arg(description, (struct tg_new_arg){.key = key, .type = TG_ARG_TEXT, .text = text});
}

static void add_number(struct tg_nvtx_description *description, const char *key, enum tg_arg_type type,
                       int64_t value)
{
    add_arg(description, (struct tg_new_arg){.key = key, .type = type, .value = value});
}

static void add_category(struct tg_nvtx_description *description, const struct tg_nvtx_domain *domain,
                         uint32_t number)
{
    const struct tg_nvtx_category *category = domain->categories;
    while (category && category->number != number)
        category = category->next;
    if (category)
        add_text(description, "category", category->name);
    else
        add_number(description, "category", TG_ARG_INTEGER, number);
}

static void add_color(struct tg_nvtx_description *description, uint32_t argb)
{
    description->color[0] = '#';
    for (int digit = 0; digit < 6; digit++)
        description->color[6 - digit] = "0123456789abcdef"[(argb >> (4 * digit)) & 0xf];
    description->color[7] = '\0';
    add_text(description, "color", description->color);
}

static void add_payload(struct tg_nvtx_description *description, const nvtxEventAttributes_t *attributes)
{
    switch (attributes->payloadType) {
    case NVTX_PAYLOAD_TYPE_UNSIGNED_INT64:
        add_number(description, "payload", TG_ARG_UNSIGNED, (int64_t)attributes->payload.ullValue);
        break;
    case NVTX_PAYLOAD_TYPE_INT64:
        add_number(description, "payload", TG_ARG_INTEGER, attributes->payload.llValue);
        break;
    case NVTX_PAYLOAD_TYPE_DOUBLE:
        add_number(description, "payload", TG_ARG_REAL, tg_real_to_bits(attributes->payload.dValue));
        break;
    case NVTX_PAYLOAD_TYPE_UNSIGNED_INT32:
        add_number(description, "payload", TG_ARG_INTEGER, attributes->payload.uiValue);
        break;
    case NVTX_PAYLOAD_TYPE_INT32:
        add_number(description, "payload", TG_ARG_INTEGER, attributes->payload.iValue);
        break;
    case NVTX_PAYLOAD_TYPE_FLOAT:
        add_number(description, "payload", TG_ARG_REAL, tg_real_to_bits(attributes->payload.fValue));
        break;
    default: /* There is no payload, or a structured one (extension.h). */
        break;
    }
}

static const char *message_of(const nvtxEventAttributes_t *attributes, char **converted)
{
    switch (attributes->messageType) {
    case NVTX_MESSAGE_TYPE_ASCII:
        return attributes->message.ascii;
    case NVTX_MESSAGE_TYPE_UNICODE:
        return *converted = tg_utf8_from_wide(attributes->message.unicode);
    case NVTX_MESSAGE_TYPE_REGISTERED:
        return (const char *)attributes->message.registered;
    default:
        return NULL;
    }
}

void tg_nvtx_describe(struct tg_nvtx_description *description, const struct tg_nvtx_domain *domain,
                      const nvtxEventAttributes_t *attributes)
{
    description->converted = NULL;
    const char *name = attributes ? message_of(attributes, &description->converted) : NULL;
    description->label = (struct tg_label){.name = name ? name : "", .args = description->args};
    if (domain->name)
        add_text(description, "domain", domain->name);
    if (!attributes)
        return;
    if (attributes->category)
        add_category(description, domain, attributes->category);
    if (attributes->colorType == NVTX_COLOR_ARGB)
        add_color(description, attributes->color);
    add_payload(description, attributes);
}

void tg_nvtx_name_category(nvtxDomainHandle_t handle, uint32_t number, const char *name)
{
    struct tg_nvtx_domain *domain = tg_nvtx_domain_of(handle);
    struct tg_nvtx_category *category = name ? tg_pool_allocate(sizeof *category + strlen(name) + 1) : NULL;
    if (!category)
        return;
    category->number = number;
    memcpy(category->name, name, strlen(name) + 1);
    category->next = domain->categories;
    while (!atomic_compare_exchange_weak(&domain->categories, &category->next, category))
        continue;
}

nvtxDomainHandle_t tg_nvtx_create_domain(const char *name)
{
    struct tg_nvtx_domain *created = name ? tg_pool_allocate(sizeof *created + strlen(name) + 1) : NULL;
    if (!created)
        return NULL;
    created->name = memcpy(created + 1, name, strlen(name) + 1);
    created->is_nccl = strcmp(name, "NCCL") == 0;
    created->next = domains;
    do {
        for (struct tg_nvtx_domain *known = created->next; known; known = known->next) {
            if (strcmp(known->name, name) == 0) {
                tg_pool_free(created);
                return (nvtxDomainHandle_t)known;
            }
        }
    } while (!atomic_compare_exchange_weak(&domains, &created->next, created));
    return (nvtxDomainHandle_t)created;
}
