/* Asks the kernel whether a thread is kept from running. The live state cannot show that: a thread that is
 * stopped inside a call looks like one that waits there. */
#ifndef TG_AGENT_WATCHDOG_FREEZE_H
#define TG_AGENT_WATCHDOG_FREEZE_H

#include "analysis/hang/state.h"

/* `root` is the folder that holds proc and sys, and is empty except in tests. */
enum tg_freeze tg_freeze_of(const char *root, int64_t process, int64_t thread);

#endif
