#include "agent/stacks/perf.h"

#include <asm/perf_regs.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/array.h"
#include "core/clock.h"
#include "core/files.h"

enum {
    /* With this many bytes of stack, a sample is just under 32 KiB. */
    STACK_BYTES = 32512,
    SAMPLE_BYTES = 32768,
    SMALLEST_RING = 2 * SAMPLE_BYTES,
};

/* The kernel writes the chosen registers in the order of their numbers. */
#if defined(__x86_64__)
#define REGISTERS (1ULL << PERF_REG_X86_BP | 1ULL << PERF_REG_X86_SP | 1ULL << PERF_REG_X86_IP)
struct sampled_registers {
    uint64_t fp, sp, pc;
};
#define LINK_REGISTER(registers) 0
#elif defined(__aarch64__)
#define REGISTERS \
    (1ULL << PERF_REG_ARM64_X29 | 1ULL << PERF_REG_ARM64_LR | 1ULL << PERF_REG_ARM64_SP | \
     1ULL << PERF_REG_ARM64_PC)
struct sampled_registers {
    uint64_t fp, lr, sp, pc;
};
#define LINK_REGISTER(registers) (registers).lr
#else
/* The kernel refuses an event that asks for no registers, so other processors get no running stacks. */
#define REGISTERS 0
struct sampled_registers {
    uint64_t fp, sp, pc;
};
#define LINK_REGISTER(registers) 0
#endif

/* The copy of the stack follows, and then the number of its bytes that are valid. */
struct sample_head {
    struct perf_event_header header;
    uint64_t time, abi;
    struct sampled_registers registers;
    uint64_t stack_size;
};

static size_t page_size(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

static int open_event(pid_t thread, int64_t period, bool wakes)
{
    struct perf_event_attr event = {.type = PERF_TYPE_SOFTWARE,
                                    .size = sizeof event,
                                    .config = PERF_COUNT_SW_TASK_CLOCK,
                                    .sample_period = (uint64_t)period,
                                    .sample_type =
                                        PERF_SAMPLE_TIME | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
                                    .sample_regs_user = REGISTERS,
                                    .sample_stack_user = STACK_BYTES,
                                    .watermark = !wakes,
                                    .wakeup_events = wakes ? 1 : UINT32_MAX,
                                    .use_clockid = 1,
                                    .clockid = CLOCK_MONOTONIC};
    int file = (int)syscall(SYS_perf_event_open, &event, thread, -1, -1, PERF_FLAG_FD_CLOEXEC);
    if (file >= 0 || errno != EACCES)
        return file;
    /* An ordinary user may not sample the time that a thread spends in system calls. */
    event.exclude_kernel = event.exclude_hv = 1;
    return (int)syscall(SYS_perf_event_open, &event, thread, -1, -1, PERF_FLAG_FD_CLOEXEC);
}

bool tg_perf_open(struct tg_perf *perf, pid_t thread, int64_t period, size_t backlog, bool wakes)
{
    int file = open_event(thread, period, wakes);
    if (file < 0)
        return false;
    size_t size = SMALLEST_RING;
    while (size < backlog * SAMPLE_BYTES)
        size *= 2;
    for (; size >= SMALLEST_RING; size /= 2) {
        void *ring = mmap(NULL, page_size() + size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
        if (ring != MAP_FAILED) {
            *perf = (struct tg_perf){ring, size, file};
            return true;
        }
    }
    close(file);
    errno = ENOMEM;
    return false;
}

bool tg_perf_set_period(const struct tg_perf *perf, int64_t period)
{
    return ioctl(perf->file, PERF_EVENT_IOC_PERIOD, &period) == 0;
}

void tg_perf_close(struct tg_perf *perf)
{
    if (perf->ring) {
        munmap(perf->ring, page_size() + perf->size);
        close(perf->file);
    }
    *perf = (struct tg_perf){0};
}

static int64_t namespace_offset;

static void read_namespace_offset(void)
{
    char text[128], *rest;
    tg_read_start_of("/proc/self/timens_offsets", text, sizeof text);
    if (strncmp(text, "monotonic", strlen("monotonic")) != 0)
        return;
    namespace_offset = strtoll(text + strlen("monotonic"), &rest, 10) * TG_SECOND;
    namespace_offset += strtoll(rest, NULL, 10);
}

/* Samples carry the host's clock. A time namespace or a preloaded library may give the job another. */
static int64_t to_own_clock(uint64_t time)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_namespace_offset);
    struct timespec of_kernel;
    syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &of_kernel);
    return (int64_t)time + namespace_offset + tg_now() - tg_nanoseconds(of_kernel);
}

/* Returns the bytes at this position of the ring. They are copied to `spare` only if they wrap around. */
static const void *bytes_at(const struct tg_perf *perf, uint64_t position, size_t count, void *spare)
{
    const char *data = (const char *)perf->ring + perf->ring->data_offset;
    size_t offset = position % perf->size, first = TG_MIN(count, perf->size - offset);
    if (first == count)
        return data + offset;
    memcpy(spare, data + offset, first);
    memcpy((char *)spare + first, data, count - first);
    return spare;
}

static void unwind(const struct tg_perf *perf, uint64_t position, const struct sample_head *head,
                   struct tg_address_space *space, struct tg_stack *stack)
{
    uint64_t spare[STACK_BYTES / sizeof(uint64_t)];
    position += sizeof *head;
    uint64_t valid = *(const uint64_t *)bytes_at(perf, position + head->stack_size, sizeof valid, spare);
    valid = TG_MIN(valid, sizeof spare);
    struct tg_registers registers = {head->registers.pc, head->registers.sp, head->registers.fp,
                                     LINK_REGISTER(head->registers)};
    tg_unwind(space, registers, bytes_at(perf, position, valid, spare), valid, stack);
}

bool tg_perf_next(struct tg_perf *perf, struct tg_address_space *space, struct tg_stack *stack, int64_t *time)
{
    bool found = false;
    while (!found && perf->ring &&
           perf->ring->data_tail < __atomic_load_n(&perf->ring->data_head, __ATOMIC_ACQUIRE)) {
        uint64_t tail = perf->ring->data_tail;
        struct sample_head spare;
        const struct sample_head *head = bytes_at(perf, tail, sizeof spare, &spare);
        found = head->header.type == PERF_RECORD_SAMPLE && head->header.size > sizeof *head &&
                head->abi == PERF_SAMPLE_REGS_ABI_64;
        if (found) {
            *time = to_own_clock(head->time);
            unwind(perf, tail, head, space, stack);
        }
        __atomic_store_n(&perf->ring->data_tail, tail + head->header.size, __ATOMIC_RELEASE);
    }
    return found;
}
