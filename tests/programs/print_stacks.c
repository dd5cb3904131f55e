/* Prints native stacks of another process, as the agent would take and name them.
 *
 *     print-stacks PID
 *
 * Each line of its input asks for a stack of the main thread: "blocked", "running", or the last one "again".
 * A stack is a line for each frame, from the innermost on, and then an empty line. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "agent/stacks/capture.h"
#include "agent/stacks/perf.h"
#include "core/clock.h"
#include "core/text.h"

static void print_stack(const struct tg_stack *stack)
{
    struct tg_spot_name names[TG_MAX_INLINED];
    for (size_t i = 0; i < stack->depth; i++) {
        size_t count = tg_name_native_spot(stack->spots[i], names);
        for (const struct tg_spot_name *name = names; name < names + count; name++)
            printf("%s\t%s\t%" PRIu32 "\t%s\t%" PRIu64 "\t%s\t%d\n", name->function, name->file, name->line,
                   name->module, name->offset, name->build_id, name->owner);
    }
    printf("\n");
    fflush(stdout);
}

static void take_running_stack(pid_t thread, struct tg_address_space *space, struct tg_stack *stack)
{
    static struct tg_perf perf;
    int64_t time;
    if (!perf.ring && !tg_perf_open(&perf, thread, 97 * TG_MICROSECOND, 1, true))
        return;
    while (!tg_perf_next(&perf, space, stack, &time))
        tg_sleep(100 * TG_MICROSECOND);
}

int main(int argc, char **argv)
{
    int64_t process;
    if (argc != 2 || !tg_parse_number(argv[1], INT32_MAX, &process))
        return 2;
    struct tg_address_space *space = tg_address_space_open((pid_t)process);
    int file = tg_open_thread_file((pid_t)process, (pid_t)process, "syscall");
    struct tg_stack stack = {0};
    for (char line[16]; fgets(line, sizeof line, stdin); print_stack(&stack)) {
        if (strcmp(line, "again\n") == 0)
            continue;
        stack.depth = 0;
        if (strcmp(line, "running\n") == 0)
            take_running_stack((pid_t)process, space, &stack);
        else
            tg_blocked_stack((pid_t)process, file, space, &stack, &(struct tg_system_call){0});
    }
    tg_address_space_close(space);
    return 0;
}
