#include "runtime/current.h"

#include "runtime/control/messages.h"

struct tg_control *tg_session;
void (*_Atomic tg_session_drive_gather)(void);

/* This runs before the library's other constructors, which may have something to say. */
__attribute__((constructor(101))) static void guard_messages(void)
{
    tg_messages_guard(&tg_session);
}
