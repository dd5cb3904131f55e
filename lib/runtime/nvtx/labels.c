#include "runtime/nvtx/labels.h"

#include <string.h>

#include "core/pool.h"
#include "runtime/nvtx/registry.h"

struct tg_nvtx_domain tg_nvtx_default_domain;

/* A domain's value is its struct, and a category's is its latest name, which lies in `strings`. */
static struct tg_registry domains, categories, strings;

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
    const struct tg_registered *category =
        tg_registry_find(&categories, (struct tg_registry_key){domain, number, ""});
    const char *name = category ? category->value : NULL;
    if (name)
        add_text(description, "category", name);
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
        add_text(description, TG_KEY_DOMAIN, domain->name);
    if (!attributes)
        return;
    if (attributes->category)
        add_category(description, domain, attributes->category);
    if (attributes->colorType == NVTX_COLOR_ARGB)
        add_color(description, attributes->color);
    add_payload(description, attributes);
}

const char *tg_nvtx_keep_string(const char *text)
{
    const struct tg_registered *entry =
        text ? tg_registry_add(&strings, (struct tg_registry_key){.text = text}) : NULL;
    return entry ? entry->text : NULL;
}

void tg_nvtx_name_category(nvtxDomainHandle_t handle, uint32_t number, const char *name)
{
    const char *kept = tg_nvtx_keep_string(name);
    struct tg_registered *category =
        kept ? tg_registry_add(&categories, (struct tg_registry_key){tg_nvtx_domain_of(handle), number, ""})
             : NULL;
    if (category)
        category->value = kept;
}

nvtxDomainHandle_t tg_nvtx_create_domain(const char *name)
{
    struct tg_registered *entry =
        name ? tg_registry_add(&domains, (struct tg_registry_key){.text = name}) : NULL;
    if (!entry)
        return NULL;
    struct tg_nvtx_domain *created = entry->value ? NULL : tg_pool_allocate(sizeof *created);
    if (created) {
        *created = (struct tg_nvtx_domain){.name = entry->text, .is_nccl = strcmp(name, "NCCL") == 0};
        const void *none = NULL;
        if (!atomic_compare_exchange_strong(&entry->value, &none, created))
            tg_pool_free(created);
    }
    return (nvtxDomainHandle_t)entry->value;
}
