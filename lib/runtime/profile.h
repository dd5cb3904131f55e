/* A profile: settings that the program chooses in its own code, long after the session began. */
#ifndef TG_RUNTIME_PROFILE_H
#define TG_RUNTIME_PROFILE_H

#include "runtime/control/control.h"

/* Puts the settings in force for the rank that `launch` says, with no window open and no step begun. The
 * present trace goes on if it has the same path and ranks; otherwise it ends, and another begins.
 * Returns the session, or NULL if there can be none. */
struct tg_control *tg_profile_begin(struct tg_settings *settings, struct tg_launch launch);

/* Waits until this rank's closed windows are in the trace. Unlike a flush it needs nothing of other ranks'
 * programs. False if they are not there within `patience`, or no gather is running. `drive` is called while
 * it waits. */
bool tg_profile_await_commit(struct tg_control *control, int64_t timeout, void (*drive)(void));

#endif
