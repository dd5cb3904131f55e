/* NVTX v3, by injection: NVTX loads the library named in NVTX_INJECTION64_PATH and lets it fill its tables.
 */
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include <stdio.h>
#include <string.h>

#include "core/map.h"
#include "record/record.h"
#include "sources/nccl.h"
#include "sources/nvtx_extension.h"

/* Domains, categories and strings are never freed: NVTX gives their handles no end that threads agree on. */
struct category {
    struct category *next;
    uint32_t number;
    char name[];
};

struct domain {
    struct domain *next;
    struct category *_Atomic categories; /* the latest name first */
    const char *name;                    /* NULL for the default domain */
    bool is_nccl;
};

static struct domain default_domain;
static struct domain *_Atomic domains;

/* Asked each time: a Python program chooses its sources after NVTX has started. */
static bool is_wanted(enum tg_source source)
{
    return tg_session->settings.sources & source;
}

/* An event's label, with the storage that it points to. */
struct description {
    struct tg_label label;
    struct tg_new_arg args[4 + TG_NCCL_MOST_ARGS];
    char color[sizeof "#rrggbb"];
    char *converted;
};

static struct domain *domain_of(nvtxDomainHandle_t handle)
{
    return handle ? (struct domain *)handle : &default_domain;
}

static void add_arg(struct description *description, struct tg_new_arg arg)
{
    description->args[description->label.arg_count++] = arg;
}

static void add_text(struct description *description, const char *key, const char *text)
{
    add_arg(description, (struct tg_new_arg){.key = key, .type = TG_ARG_TEXT, .text = text});
}

static void add_number(struct description *description, const char *key, enum tg_arg_type type, int64_t value)
{
    add_arg(description, (struct tg_new_arg){.key = key, .type = type, .value = value});
}

static void add_category(struct description *description, const struct domain *domain, uint32_t number)
{
    const struct category *category = domain->categories;
    while (category && category->number != number)
        category = category->next;
    if (category)
        add_text(description, "category", category->name);
    else
        add_number(description, "category", TG_ARG_INTEGER, number);
}

static void add_color(struct description *description, uint32_t argb)
{
    description->color[0] = '#';
    for (int digit = 0; digit < 6; digit++)
        description->color[6 - digit] = "0123456789abcdef"[(argb >> (4 * digit)) & 0xf];
    description->color[7] = '\0';
    add_text(description, "color", description->color);
}

static void add_payload(struct description *description, const nvtxEventAttributes_t *attributes)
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
    default: /* none, or a pointer to a structured payload */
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

/* The caller frees `converted`. */
static void describe(struct description *description, const struct domain *domain,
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

static void domain_mark(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *attributes)
{
    if (!is_wanted(TG_SOURCE_NVTX))
        return;
    struct description description;
    describe(&description, domain_of(domain), attributes);
    tg_record_instant(TG_MARK, &description.label);
    free(description.converted);
}

static nvtxRangeId_t domain_start(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *attributes)
{
    struct description description;
    describe(&description, domain_of(domain), attributes);
    nvtxRangeId_t id = tg_span_start(&description.label, is_wanted(TG_SOURCE_NVTX));
    free(description.converted);
    return id;
}

static void enter_nccl(struct description *description, const nvtxEventAttributes_t *attributes)
{
    bool structured = attributes && attributes->payloadType == TG_NVTX_STRUCTURED;
    struct tg_payloads payloads = {structured ? tg_map_pointer(attributes->payload.ullValue) : NULL,
                                   structured ? (size_t)attributes->reserved0 : 0};
    uint8_t count =
        tg_nccl_enter(description->label.name, payloads, description->args + description->label.arg_count);
    description->label.arg_count += is_wanted(TG_SOURCE_NCCL) ? count : 0;
}

static int domain_push(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *attributes)
{
    struct description description;
    describe(&description, domain_of(domain), attributes);
    bool is_nccl = domain_of(domain)->is_nccl;
    if (is_nccl)
        enter_nccl(&description, attributes);
    int depth = tg_range_push(domain_of(domain), &description.label,
                              is_wanted(TG_SOURCE_NVTX) || (is_nccl && is_wanted(TG_SOURCE_NCCL)));
    free(description.converted);
    return depth;
}

static void domain_end(nvtxDomainHandle_t domain, nvtxRangeId_t id)
{
    (void)domain;
    tg_span_end(id);
}

static int pop_with_payloads(nvtxDomainHandle_t domain, const struct tg_payload *payloads, size_t count)
{
    if (domain_of(domain)->is_nccl)
        tg_nccl_leave((struct tg_payloads){payloads, count});
    return tg_range_pop(domain_of(domain));
}

static int domain_pop(nvtxDomainHandle_t domain)
{
    return pop_with_payloads(domain, NULL, 0);
}

static void domain_name_category(nvtxDomainHandle_t handle, uint32_t number, const char *name)
{
    struct domain *domain = domain_of(handle);
    struct category *category = name ? malloc(sizeof *category + strlen(name) + 1) : NULL;
    if (!category)
        return;
    category->number = number;
    memcpy(category->name, name, strlen(name) + 1);
    category->next = domain->categories;
    while (!atomic_compare_exchange_weak(&domain->categories, &category->next, category))
        continue;
}

/* Libraries that create a domain of the same name share it. */
static nvtxDomainHandle_t domain_create(const char *name)
{
    struct domain *created = name ? calloc(1, sizeof *created + strlen(name) + 1) : NULL;
    if (!created)
        return NULL;
    created->name = memcpy(created + 1, name, strlen(name) + 1);
    created->is_nccl = strcmp(name, "NCCL") == 0;
    created->next = domains;
    do {
        for (struct domain *known = created->next; known; known = known->next) {
            if (strcmp(known->name, name) == 0) {
                free(created);
                return (nvtxDomainHandle_t)known;
            }
        }
    } while (!atomic_compare_exchange_weak(&domains, &created->next, created));
    return (nvtxDomainHandle_t)created;
}

static nvtxStringHandle_t register_string(nvtxDomainHandle_t domain, const char *text)
{
    (void)domain;
    return (nvtxStringHandle_t)(text ? strdup(text) : NULL);
}

static void name_thread(uint32_t thread, const char *name)
{
    if (name)
        tg_record_thread_name(thread, name);
}

/* The rest of the API is the above, in the default domain or with wide strings. */

#define ASCII(text) \
    (&(nvtxEventAttributes_t){.messageType = NVTX_MESSAGE_TYPE_ASCII, .message.ascii = (text)})
#define WIDE(text) \
    (&(nvtxEventAttributes_t){.messageType = NVTX_MESSAGE_TYPE_UNICODE, .message.unicode = (text)})

static void mark_ex(const nvtxEventAttributes_t *attributes)
{
    domain_mark(NULL, attributes);
}

static void mark_ascii(const char *text)
{
    domain_mark(NULL, ASCII(text));
}

static void mark_wide(const wchar_t *text)
{
    domain_mark(NULL, WIDE(text));
}

static nvtxRangeId_t start_ex(const nvtxEventAttributes_t *attributes)
{
    return domain_start(NULL, attributes);
}

static nvtxRangeId_t start_ascii(const char *text)
{
    return domain_start(NULL, ASCII(text));
}

static nvtxRangeId_t start_wide(const wchar_t *text)
{
    return domain_start(NULL, WIDE(text));
}

static int push_ex(const nvtxEventAttributes_t *attributes)
{
    return domain_push(NULL, attributes);
}

static int push_ascii(const char *text)
{
    return tg_range_push_name(&default_domain, text ? text : "", is_wanted(TG_SOURCE_NVTX));
}

static int push_wide(const wchar_t *text)
{
    return domain_push(NULL, WIDE(text));
}

static int pop(void)
{
    return tg_range_pop(&default_domain);
}

static void name_category(uint32_t number, const char *name)
{
    domain_name_category(NULL, number, name);
}

static void domain_name_category_wide(nvtxDomainHandle_t domain, uint32_t number, const wchar_t *name)
{
    char *converted = tg_utf8_from_wide(name);
    domain_name_category(domain, number, converted);
    free(converted);
}

static void name_category_wide(uint32_t number, const wchar_t *name)
{
    domain_name_category_wide(NULL, number, name);
}

static nvtxDomainHandle_t domain_create_wide(const wchar_t *name)
{
    char *converted = tg_utf8_from_wide(name);
    nvtxDomainHandle_t domain = domain_create(converted);
    free(converted);
    return domain;
}

static nvtxStringHandle_t register_wide_string(nvtxDomainHandle_t domain, const wchar_t *text)
{
    (void)domain;
    return (nvtxStringHandle_t)tg_utf8_from_wide(text);
}

static void name_thread_wide(uint32_t thread, const wchar_t *name)
{
    char *converted = tg_utf8_from_wide(name);
    name_thread(thread, converted);
    free(converted);
}

/* These calls have their name inside a structure that only its schema explains. */
#define NAMELESS ASCII("(structured payload)")

static void mark_with_payloads(nvtxDomainHandle_t domain, const struct tg_payload *payloads, size_t count)
{
    (void)payloads, (void)count;
    domain_mark(domain, NAMELESS);
}

static int push_with_payloads(nvtxDomainHandle_t domain, const struct tg_payload *payloads, size_t count)
{
    (void)payloads, (void)count;
    return domain_push(domain, NAMELESS);
}

static nvtxRangeId_t start_with_payloads(nvtxDomainHandle_t domain, const struct tg_payload *payloads,
                                         size_t count)
{
    (void)payloads, (void)count;
    return domain_start(domain, NAMELESS);
}

static void end_with_payloads(nvtxDomainHandle_t domain, nvtxRangeId_t id, const struct tg_payload *payloads,
                              size_t count)
{
    (void)payloads, (void)count;
    domain_end(domain, id);
}

/* The conditional makes the compiler check the function against NVTX's own type for it. */
#define ENTRY(module, call, function) \
    [NVTX_CBID_##module##_##call] = (NvtxFunctionPointer)(1 ? (function) : (nvtx##call##_impl_fntype)0)

static const NvtxFunctionPointer core[] = {
    ENTRY(CORE, MarkEx, mark_ex),
    ENTRY(CORE, MarkA, mark_ascii),
    ENTRY(CORE, MarkW, mark_wide),
    ENTRY(CORE, RangeStartEx, start_ex),
    ENTRY(CORE, RangeStartA, start_ascii),
    ENTRY(CORE, RangeStartW, start_wide),
    ENTRY(CORE, RangeEnd, tg_span_end),
    ENTRY(CORE, RangePushEx, push_ex),
    ENTRY(CORE, RangePushA, push_ascii),
    ENTRY(CORE, RangePushW, push_wide),
    ENTRY(CORE, RangePop, pop),
    ENTRY(CORE, NameCategoryA, name_category),
    ENTRY(CORE, NameCategoryW, name_category_wide),
    ENTRY(CORE, NameOsThreadA, name_thread),
    ENTRY(CORE, NameOsThreadW, name_thread_wide),
};

static const NvtxFunctionPointer core2[] = {
    ENTRY(CORE2, DomainMarkEx, domain_mark),
    ENTRY(CORE2, DomainRangeStartEx, domain_start),
    ENTRY(CORE2, DomainRangeEnd, domain_end),
    ENTRY(CORE2, DomainRangePushEx, domain_push),
    ENTRY(CORE2, DomainRangePop, domain_pop),
    ENTRY(CORE2, DomainNameCategoryA, domain_name_category),
    ENTRY(CORE2, DomainNameCategoryW, domain_name_category_wide),
    ENTRY(CORE2, DomainRegisterStringA, register_string),
    ENTRY(CORE2, DomainRegisterStringW, register_wide_string),
    ENTRY(CORE2, DomainCreateA, domain_create),
    ENTRY(CORE2, DomainCreateW, domain_create_wide),
};

static void fill(const NvtxExportTableCallbacks *callbacks, NvtxCallbackModule module,
                 const NvtxFunctionPointer *functions, size_t count)
{
    NvtxFunctionTable table = NULL;
    unsigned size = 0;
    if (!callbacks->GetModuleFunctionTable(module, &table, &size))
        return;
    for (size_t id = 0; id < count && id < size; id++)
        if (functions[id] && table[id])
            *table[id] = functions[id];
}

TG_EXPORT int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_export_table);

/* Called once by each shared object that uses NVTX. */
int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_export_table)
{
    const NvtxExportTableCallbacks *callbacks = get_export_table(NVTX_ETID_CALLBACKS);
    if (!callbacks || !tg_session_start())
        return 0;

    fill(callbacks, NVTX_CB_MODULE_CORE, core, TG_COUNT(core));
    fill(callbacks, NVTX_CB_MODULE_CORE2, core2, TG_COUNT(core2));
    return 1;
}

TG_EXPORT int InitializeInjectionNvtxExtension(struct tg_nvtx_extension *extension);

/* Never 0, even for an extension that we do not serve: Python's ranges would vanish. */
int InitializeInjectionNvtxExtension(struct tg_nvtx_extension *extension)
{
    const intptr_t functions[] = {
        [TG_PAYLOAD_MARK] = (intptr_t)mark_with_payloads, [TG_PAYLOAD_PUSH] = (intptr_t)push_with_payloads,
        [TG_PAYLOAD_POP] = (intptr_t)pop_with_payloads,   [TG_PAYLOAD_START] = (intptr_t)start_with_payloads,
        [TG_PAYLOAD_END] = (intptr_t)end_with_payloads,
    };
    if (!tg_session_start() || !tg_nvtx_extension_is_payloads(extension))
        return 1;
    for (size_t slot = 0; slot < TG_COUNT(functions) && slot < extension->segments->slot_count; slot++)
        if (functions[slot])
            extension->segments->slots[slot] = functions[slot];
    return 1;
}
