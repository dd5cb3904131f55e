/* Numbers the lines of Python functions, for all processes of the rank. Any thread may call these. */
#ifndef TG_AGENT_STACKS_PYTHON_SPOTS_H
#define TG_AGENT_STACKS_PYTHON_SPOTS_H

#include "agent/stacks/stack.h"

/* Returns the spot, whose number has at most 32 bits. Once the table is full, new lines share a nameless one.
 */
uint64_t tg_python_spot(const char *function, const char *file, uint32_t line);

struct tg_spot_name tg_name_python_spot(uint64_t spot);

#endif
