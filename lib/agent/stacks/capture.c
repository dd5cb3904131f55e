#include "agent/stacks/capture.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "agent/stacks/perf.h"
#include "core/clock.h"
#include "core/files.h"
#include "core/map.h"
#include "core/text.h"

#define LONGEST_CAPTURE (50 * TG_MILLISECOND)
#define CAPTURE_PERIOD (200 * TG_MICROSECOND)

enum {
    BLOCKED_STACK_BYTES = 64 << 10,
    LINE_SIZE = 256,
};

struct tg_thread_ids tg_list_threads(pid_t process)
{
    struct tg_thread_ids threads = {0};
    DIR *folder = opendir(tg_path_format("/proc/%d/task", process).text);
    int64_t id;
    for (struct dirent *entry; folder && (entry = readdir(folder));)
        if (tg_parse_number(entry->d_name, INT_MAX, &id))
            TG_APPEND(threads, (pid_t)id);
    if (folder)
        closedir(folder);
    TG_SORT(threads, tg_compare_int);
    return threads;
}

int tg_open_thread_file(pid_t process, pid_t thread, const char *name)
{
    return open(tg_path_format("/proc/%d/task/%d/%s", process, thread, name).text, O_RDONLY | O_CLOEXEC);
}

/* The line has the call's number, six arguments unless it is a page fault, and then SP and PC. */
static bool parse_line(const char *line, struct tg_system_call *call, struct tg_registers *registers)
{
    char *rest;
    uint64_t words[8];
    size_t count = 0;
    call->number = strtol(line, &rest, 10);
    while (count < TG_COUNT(words) && *rest == ' ')
        words[count++] = strtoull(rest, &rest, 16);
    if (count < 2)
        return false;
    call->first_argument = words[0];
    *registers = (struct tg_registers){.pc = words[count - 1], .sp = words[count - 2]};
    return true;
}

bool tg_blocked_stack(pid_t process, int syscall_file, struct tg_address_space *space, struct tg_stack *stack,
                      struct tg_system_call *call)
{
    char line[LINE_SIZE], again[LINE_SIZE];
    uint64_t copy[BLOCKED_STACK_BYTES / sizeof(uint64_t)];
    struct tg_registers registers;
    if (!tg_reread(syscall_file, line, sizeof line))
        return false;
    errno = EAGAIN;
    if (!parse_line(line, call, &registers))
        return false;
    ssize_t size = process_vm_readv(process, &(struct iovec){copy, sizeof copy}, 1,
                                    &(struct iovec){tg_map_pointer(registers.sp), sizeof copy}, 1, 0);
    if (size < 0 || !tg_reread(syscall_file, again, sizeof again))
        return false;
    errno = EAGAIN;
    if (strcmp(line, again) != 0)
        return false;
    tg_unwind(space, registers, copy, (size_t)size, stack);
    return true;
}

/* The thread may block or wake at any moment, so both ways are tried in turn. Returns 0 or the cause of the
 * failure. */
static int take_native_stack(pid_t process, pid_t thread, struct tg_address_space *space,
                             struct tg_stack *stack)
{
    int file = tg_open_thread_file(process, thread, "syscall"), cause = file < 0 ? errno : EAGAIN,
        refusal = 0;
    struct tg_perf perf = {0};
    for (int64_t time, deadline = tg_now() + LONGEST_CAPTURE; cause != 0 && tg_now() < deadline;) {
        if (cause == EAGAIN)
            cause = tg_blocked_stack(process, file, space, stack, &(struct tg_system_call){0}) ? 0 : errno;
        if (cause != 0 && !perf.ring && !refusal && !tg_perf_open(&perf, thread, CAPTURE_PERIOD, 1, true))
            refusal = errno;
        if (cause == 0 || (refusal && cause != EAGAIN))
            break;
        poll(&(struct pollfd){perf.ring ? perf.file : -1, POLLIN}, 1, 2);
        if (tg_perf_next(&perf, space, stack, &time))
            cause = 0;
    }
    tg_perf_close(&perf);
    if (file >= 0)
        close(file);
    return cause == EAGAIN && refusal ? refusal : cause;
}

bool tg_stack_now(pid_t process, pid_t thread, struct tg_address_space *space, struct tg_python *python,
                  struct tg_stack *stack)
{
    stack->depth = 0;
    int cause = take_native_stack(process, thread, space, stack);
    if (python)
        tg_python_join(python, thread, stack);
    errno = cause;
    return stack->depth > 0;
}
