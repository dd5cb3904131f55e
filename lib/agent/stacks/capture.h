/* Takes one stack of a thread of another process, with no signal and no stop. A blocked thread's is read from
 * its memory, and a running thread's comes from perf.h. Any thread may call these functions. */
#ifndef TG_AGENT_STACKS_CAPTURE_H
#define TG_AGENT_STACKS_CAPTURE_H

#include "agent/stacks/native.h"
#include "agent/stacks/python.h"

struct tg_thread_ids {
    pid_t *items;
    size_t count, capacity;
};

/* Lists the process's threads in ascending order. The caller frees `items`. */
struct tg_thread_ids tg_list_threads(pid_t process);

/* Opens a file such as "stat" in the thread's folder of /proc. */
int tg_open_thread_file(pid_t process, pid_t thread, const char *name);

/* What a blocked thread waits in. A page fault has the number -1. */
struct tg_system_call {
    long number;
    uint64_t first_argument;
};

/* Takes the native stack of a blocked thread, from its open file "syscall". Returns false, with EAGAIN in
 * errno if the thread runs or has run meanwhile, and otherwise with the reason why it cannot be read. */
bool tg_blocked_stack(pid_t process, int syscall_file, struct tg_address_space *space, struct tg_stack *stack,
                      struct tg_system_call *call);

/* Takes a thread's native and Python stack, whether it runs or not, within 50 ms. Returns false, with the
 * cause in errno, if neither can be had. After a success errno is 0, or says why the native frames are
 * missing. `python` may be NULL. */
bool tg_stack_now(pid_t process, pid_t thread, struct tg_address_space *space, struct tg_python *python,
                  struct tg_stack *stack);

#endif
