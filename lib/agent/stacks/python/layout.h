/* Where CPython keeps what we read, in its 64-bit builds with a GIL.
 *
 *     runtime --> interpreter --> thread state --> (C frame) --> frame --> code --> name, file, line table
 *                      |               |               |           |
 *                     next            next          previous    previous
 *
 * Up to 3.12 the offsets are fixed for each minor version. From 3.13 the runtime begins with a table of them,
 * _Py_DebugOffsets. */
#ifndef TG_AGENT_STACKS_PYTHON_LAYOUT_H
#define TG_AGENT_STACKS_PYTHON_LAYOUT_H

#include "agent/stacks/python/memory.h"

/* These are the same in every version. */
enum {
    TG_PY_TYPE = 8,
    TG_PY_SIZE = 16, /* It is the length of a string or of bytes, and from 3.11 of a code's instructions. */
    TG_PY_STRING_STATE = 32,
    TG_PY_BYTES_DATA = 32,
    TG_PY_LARGEST_HEAD = 256, /* The fields that we read of a frame or a code lie before this offset. */
};

/* The offsets in bytes, by the struct that they are in. */
struct tg_python_offsets {
    uint16_t runtime_interpreters;
    uint16_t interpreter_next, interpreter_threads;
    uint16_t thread_next, thread_pthread, thread_frame, thread_c_frame;
    uint16_t c_frame_frame, c_frame_previous;
    uint16_t frame_previous, frame_code, frame_instruction;
    uint16_t frame_is_entry; /* Only 3.11 has it. */
    uint16_t frame_owner;    /* In 3.10, its state stands in for it. */
    uint16_t code_file, code_name, code_lines, code_first_line, code_instructions;
    uint16_t ascii_text;
};

struct tg_python_layout {
    int minor;
    uint64_t runtime, code_type; /* These are the addresses of _PyRuntime and PyCode_Type. */
    struct tg_python_offsets at;
};

/* Fills in the version and the offsets, given the runtime's address. `version` is as PY_VERSION_HEX. Returns
 * false for a version or a build whose layout we do not know. */
bool tg_python_find_offsets(struct tg_python_layout *layout, uint64_t version,
                            struct tg_remote_memory *memory);

#endif
