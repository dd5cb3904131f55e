/* One use of each feature of NVTX v3, and of each misuse that a tool has to bear. */
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static nvtxEventAttributes_t named(const char *name)
{
    return (nvtxEventAttributes_t){.version = NVTX_VERSION,
                                   .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                   .messageType = NVTX_MESSAGE_TYPE_ASCII,
                                   .message.ascii = name};
}

static void *end_elsewhere(void *range)
{
    nvtxNameOsThreadW((uint32_t)syscall(SYS_gettid), L"w\u00f6rker");
    nvtxRangeEnd(*(nvtxRangeId_t *)range);
    nvtxMarkA("on worker");
    return NULL;
}

#define MARK_PAYLOAD(name, type, member, value) \
    do { \
        nvtxEventAttributes_t mark = named(name); \
        mark.payloadType = type; \
        mark.payload.member = value; \
        nvtxMarkEx(&mark); \
    } while (0)

static void use_attributes(void)
{
    MARK_PAYLOAD("u64", NVTX_PAYLOAD_TYPE_UNSIGNED_INT64, ullValue, UINT64_MAX);
    MARK_PAYLOAD("i64", NVTX_PAYLOAD_TYPE_INT64, llValue, INT64_MIN);
    MARK_PAYLOAD("f64", NVTX_PAYLOAD_TYPE_DOUBLE, dValue, 0.1);
    MARK_PAYLOAD("u32", NVTX_PAYLOAD_TYPE_UNSIGNED_INT32, uiValue, UINT32_MAX);
    MARK_PAYLOAD("i32", NVTX_PAYLOAD_TYPE_INT32, iValue, -7);
    MARK_PAYLOAD("f32", NVTX_PAYLOAD_TYPE_FLOAT, fValue, 2.5F);
    MARK_PAYLOAD("structured", (int32_t)0xDFBD0009, ullValue, 8);

    nvtxNameCategoryA(1, "io");
    nvtxNameCategoryW(2, L"r\u00e9seau");
    for (uint32_t category = 1; category <= 3; category++) {
        nvtxEventAttributes_t range = named("categorised");
        range.category = category;
        range.colorType = NVTX_COLOR_ARGB;
        range.color = 0xff12ab00 + category;
        nvtxRangePushEx(&range);
        nvtxRangePop();
    }
}

static void use_domains(void)
{
    nvtxDomainHandle_t solver = nvtxDomainCreateA("solver"), again = nvtxDomainCreateW(L"solver");
    nvtxDomainNameCategoryA(solver, 1, "linear");
    nvtxEventAttributes_t range = named(NULL);
    range.category = 1;
    range.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
    range.message.registered = nvtxDomainRegisterStringA(solver, "registered");

    /* Each domain has its own stack, so these two cross. */
    int depths[] = {nvtxRangePushA("crossing"), nvtxDomainRangePushEx(solver, &range), nvtxRangePop(),
                    nvtxDomainRangePop(again), nvtxDomainRangePop(solver)};
    printf("%d %d %d %d %d\n", depths[0], depths[1], depths[2], depths[3], depths[4] < 0);

    range.category = 0;
    range.message.registered = nvtxDomainRegisterStringW(solver, L"registered wide");
    nvtxDomainRangeEnd(solver, nvtxDomainRangeStartEx(solver, &range));
    nvtxDomainDestroy(solver);
}

int main(void)
{
    nvtxRangePop();
    nvtxRangeEnd(12345);
    nvtxMarkA(NULL);
    use_attributes();
    use_domains();

    nvtxRangePushW(L"wide \u4e16\U0001F600");
    nvtxMarkW(L"wide mark");
    nvtxRangePop();
    char reused[32] = "quote\" back\\ line\n\x01 bad\xff\xc3(";
    nvtxRangePushA(reused);
    memset(reused, 'x', 8);
    nvtxRangePop();

    enum {
        LONG = 300000
    };
    char *long_name = calloc(LONG + 1, 1);
    if (long_name)
        nvtxMarkA(memset(long_name, 'n', LONG));
    free(long_name);

    pthread_t worker;
    nvtxRangeId_t range = nvtxRangeStartW(L"across threads");
    pthread_create(&worker, NULL, end_elsewhere, &range);
    pthread_join(worker, NULL);
    nvtxRangePushA("never popped");
    nvtxNameOsThreadA((uint32_t)syscall(SYS_gettid), "main");
    return 0;
}
