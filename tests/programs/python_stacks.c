/* python-stacks PROCESS reads a Python process as the agent does, and prints "refused" if it cannot.
 *
 * Each line of its input is a request, "THREAD COUNT". It takes the thread's whole stack if the count is 0,
 * and otherwise that many of only the Python frames. With a third number, it takes no new native stack but
 * uses the last. A stack is a line of frames, the outermost first, and an empty line ends the answer. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "agent/stacks/capture.h"
#include "agent/stacks/frames.h"
#include "agent/stacks/native.h"
#include "agent/stacks/python.h"
#include "core/clock.h"

static void print(const struct tg_stack *stack)
{
    for (size_t i = stack->depth; i-- > 0;) {
        struct tg_spot_name names[TG_MAX_INLINED];
        const struct tg_spot_name *name = &names[tg_name_spot(stack->spots[i], names) - 1];
        printf("%s|%s|%u|%s|%d\t", name->function, name->file, name->line, name->module, name->owner);
    }
    puts(stack->depth ? "" : "none");
}

static void take_native_stack(pid_t process, pid_t thread, struct tg_stack *stack)
{
    struct tg_address_space *space = tg_address_space_open(process);
    int file = tg_open_thread_file(process, thread, "syscall");
    while (!tg_blocked_stack(process, file, space, stack, &(struct tg_system_call){0}) && errno == EAGAIN)
        tg_sleep(TG_MILLISECOND);
    close(file);
    tg_address_space_close(space);
}

int main(int argc, char **argv)
{
    pid_t process = argc > 1 ? (pid_t)strtol(argv[1], NULL, 10) : 0;
    struct tg_python *python = tg_python_open(process);
    puts(python ? "open" : "refused");
    static struct tg_stack native, stack;
    for (char line[64], *rest; fflush(stdout) == 0 && python && fgets(line, sizeof line, stdin); puts("")) {
        pid_t thread = (pid_t)strtol(line, &rest, 10);
        long count = strtol(rest, &rest, 10);
        if (count == 0 && *rest == '\n')
            take_native_stack(process, thread, &native);
        for (long i = 0; i < TG_MAX(count, 1); i++) {
            stack = native;
            stack.depth = count ? 0 : native.depth;
            stack.depth = tg_python_join(python, thread, &stack) ? stack.depth : 0;
            print(&stack);
        }
    }
    tg_python_close(python);
    return 0;
}
