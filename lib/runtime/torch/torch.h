/* The source torch records a PyTorch program that nobody has annotated: its steps, their phases, its
 * record_function ranges and gloo's operations.
 *
 *     lib/python/startup    hooks in Python, which call the functions below
 *     record_function.h     one callback inside PyTorch, for what happens on gloo's own threads
 *
 * _tracegather_torch/library.py declares these functions, most of them for ctypes. They are not public, and
 * since both sides are installed together they have no version. */
#ifndef TG_RUNTIME_TORCH_TORCH_H
#define TG_RUNTIME_TORCH_TORCH_H

#include <stdbool.h>
#include <stdint.h>

#pragma GCC visibility push(default)

/* Returns the folder of the hooks, or NULL if the settings leave the source out. */
const char *tracegather_torch_folder(void);

/* Says that the hooks are in place. `notice` is NULL, or a message for when rank 0 first records with them.
 */
void tracegather_torch_begin(const char *notice);

/* Adds the callback to this PyTorch. Returns false if it does not work as we know it. */
bool tracegather_torch_add_callback(void);

/* Gives the rank that torch.distributed has. A process whose launcher sets no variables becomes a new traced
 * rank by it, and then this returns the new value of TG_CONTROL_VARIABLE. Otherwise it returns NULL. */
const char *tracegather_torch_join(int rank, int world_size);

/* Finishes such a rank, in a process that will end without its exit handlers. */
void tracegather_torch_finish(void);

/* Has the agent sample this worker of a loader, which records nothing. */
void tracegather_torch_show_worker(void);

/* Gives the text of TG_KEY_MESH for later forward phases. */
void tracegather_torch_set_mesh(const char *mesh);

/* Marks the tokens that an all-to-all brings to this rank's experts. */
void tracegather_torch_route(int64_t tokens);

/* Makes a process group known. Returns its number for posts, or TG_NONE. */
int32_t tracegather_torch_group(const char *name, const int *members, int count);

/* Returns the kind of operation that the name of one of c10d's operators says, or TG_NONE. */
int tracegather_torch_kind(const char *name);

/* Records that these posts were completed by a wait from `began` until now. */
void tracegather_torch_complete(int64_t began, const int64_t *posts, int count);

/* Returns one of the functions below as a built-in function of Python's (builtins.c), or NULL. The name lacks
 * the prefix. The caller holds the GIL. */
void *tracegather_torch_builtin(const char *name);

#pragma GCC visibility pop

/* Begins the next step, unless the program marks its own. */
void tracegather_torch_step(void);

/* Begins a phase on this thread. Only a forward phase has a module, and `tokens` may be TG_NONE. */
void tracegather_torch_enter(const char *phase, const char *module, int64_t tokens);
void tracegather_torch_leave(void);

/* These enclose the loading of a batch. A loader that had no batch left leaves no event. */
int64_t tracegather_torch_enter_load(void);
void tracegather_torch_leave_load(int64_t began, int64_t workers, bool had_batch);

/* These enclose the call that hands an operation to gloo. The first returns the post's number. The operation
 * has `part_count` parts of these sizes if gloo's ranges will complete it, and otherwise one size, and
 * tracegather_torch_complete() completes it. The group, the sequence, the peer and the tag may be TG_NONE. */
int64_t tracegather_torch_enter_post(int kind, int32_t group, int64_t sequence, int32_t peer, int32_t tag,
                                     const int64_t *sizes, int part_count);
void tracegather_torch_leave_post(int64_t post);

/* These enclose a wait for gloo, and may be called on different threads. */
uint64_t tracegather_torch_enter_wait(void);
void tracegather_torch_leave_wait(uint64_t wait);

#endif
