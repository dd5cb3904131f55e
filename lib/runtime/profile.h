/* A profile is a set of settings that the program chooses in its own code, through the Python package. It may
 * start long after the session, and replaces the settings of `run` or of an earlier profile. */
#ifndef TG_RUNTIME_PROFILE_H
#define TG_RUNTIME_PROFILE_H

#include "runtime/control/control.h"

/* Puts the settings in force for the rank that `launch` describes, with no window open and no step begun. The
 * present trace goes on if it has the same path and ranks. Otherwise it ends, and another begins. Returns the
 * control block, or NULL if this process gets no profile. */
struct tg_control *tg_profile_begin(struct tg_settings *settings, struct tg_launch launch);

/* Waits until this rank's closed windows are in the trace, and calls `drive` meanwhile. Unlike a flush, it
 * needs nothing of the other ranks' programs. Returns false after `timeout`, or if no gather is running. */
bool tg_profile_await_commit(struct tg_control *control, int64_t timeout, void (*drive)(void));

#endif
