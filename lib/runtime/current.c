#include "runtime/current.h"

struct tg_control *tg_session;
void (*_Atomic tg_session_drive_gather)(void);
