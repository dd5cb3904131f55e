#include "core/stack.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "core/hints.h"

enum {
    STACK_SIZE = 512 << 10, /* The program's signal handlers may run on it too. */
    GUARD_SIZE = 64 << 10,
};

static TG_THREAD_LOCAL bool is_on_spare_stack;

/* swapcontext would do this too, but AddressSanitizer then prints a warning in the program's name. */
#if defined(__x86_64__) && !defined(__SANITIZE_ADDRESS__)
#define SWITCH \
    "endbr64; push %rbp; .cfi_def_cfa_offset 16; .cfi_offset %rbp, -16\n" \
    "mov %rsp, %rbp; .cfi_def_cfa_register %rbp\n" \
    "mov %rdx, %rsp; call *%rsi\n" \
    "leave; .cfi_def_cfa %rsp, 8; ret\n"
#elif defined(__aarch64__) && !defined(__SANITIZE_ADDRESS__)
#define SWITCH \
    "stp x29, x30, [sp, -16]!; .cfi_def_cfa_offset 16; .cfi_offset x29, -16; .cfi_offset x30, -8\n" \
    "mov x29, sp; .cfi_def_cfa_register x29\n" \
    "mov sp, x2; blr x1\n" \
    "mov sp, x29; ldp x29, x30, [sp], 16; .cfi_def_cfa sp, 0; ret\n"
#endif

#ifdef SWITCH
__attribute__((visibility("hidden"))) void tg_call_below(void *context, void (*work)(void *), char *top);
__asm__(".pushsection .text; .p2align 4; .globl tg_call_below; .hidden tg_call_below\n"
        ".type tg_call_below, %function\n"
        "tg_call_below: .cfi_startproc\n" SWITCH ".cfi_endproc; .popsection\n");
#else
static void tg_call_below(void *context, void (*work)(void *), const char *top)
{
    (void)top;
    work(context);
}
#endif

static bool is_on_signal_stack(void)
{
    stack_t stack;
    return sigaltstack(NULL, &stack) == 0 && stack.ss_flags & SS_ONSTACK;
}

bool tg_is_off_own_stack(void)
{
    return is_on_spare_stack || is_on_signal_stack();
}

void tg_block_signals(sigset_t *before)
{
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS};
    sigset_t blocked;
    sigfillset(&blocked);
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_BLOCK, &blocked, before);
}

static void call_on(char *stack, bool leaves_signal_stack, void (*work)(void *), void *context)
{
    /* The kernel would take the signal stack for unused, and put the next handler on top of this one. */
    sigset_t mask;
    if (leaves_signal_stack)
        tg_block_signals(&mask);
    bool was_on_spare_stack = is_on_spare_stack;
    is_on_spare_stack = true;
    tg_call_below(context, work, stack + STACK_SIZE);
    is_on_spare_stack = was_on_spare_stack;
    if (leaves_signal_stack)
        pthread_sigmask(SIG_SETMASK, &mask, NULL);
}

void tg_call_on_spare_stack(void (*work)(void *context), void *context)
{
    int saved_errno = errno;
    bool leaves_signal_stack = is_on_signal_stack();
    char *stack = MAP_FAILED;
    if (!is_on_spare_stack || leaves_signal_stack)
        stack =
            mmap(NULL, STACK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (stack == MAP_FAILED) {
        work(context);
    } else {
        mprotect(stack, GUARD_SIZE, PROT_NONE);
        call_on(stack, leaves_signal_stack, work, context);
        munmap(stack, STACK_SIZE);
    }
    errno = saved_errno;
}

void tg_call_despite_stack_limit(void (*work)(void *context), void *context)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_STACK, &limit) == 0 && limit.rlim_cur < STACK_SIZE)
        tg_call_on_spare_stack(work, context);
    else
        work(context);
}
