/* Turns an instruction of a code object in another process into a spot: its function, its file and its line.
 */
#ifndef TG_AGENT_STACKS_PYTHON_CODE_H
#define TG_AGENT_STACKS_PYTHON_CODE_H

#include "agent/stacks/python/layout.h"
#include "core/array.h"
#include "core/map.h"

/* The instructions that were seen in one process. A zeroed struct has none. */
struct tg_python_codes {
    struct tg_map known;
    struct tg_bytes name, file, scratch;
};

enum {
    TG_NO_CODE,   /* What lies at the address is no code object, or has no such instruction. */
    TG_SHIM_CODE, /* It is the interpreter's own, which a traceback would not show. */
};

/* Returns a spot, or one of the two values above. `instruction` is the field of that name in the frame. */
uint64_t tg_spot_of_instruction(struct tg_python_codes *codes, const struct tg_python_layout *layout,
                                struct tg_remote_memory *memory, uint64_t code, uint64_t instruction);

void tg_python_codes_free(struct tg_python_codes *codes);

#endif
