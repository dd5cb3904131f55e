/* Creates and opens control blocks (control.h). A control block stays mapped until its process ends. */
#ifndef TG_RUNTIME_CONTROL_CONTROL_FILE_H
#define TG_RUNTIME_CONTROL_CONTROL_FILE_H

#include "runtime/control/control.h"

/* Creates a spool folder and a control block in it, with this process as the owner. If no folder can be made,
 * the control block lies in memory and counts as failed. Returns NULL only if memory runs out. */
struct tg_control *tg_control_create(const struct tg_settings *settings, struct tg_launch launch,
                                     char *const *command);

/* Creates a control block in memory, for a program that may start a profile later. Its child processes can
 * attach to the control block before anything is traced. Returns NULL on failure. */
struct tg_control *tg_control_create_waiting(char *const *command);

/* Gives a waiting control block its settings and its folder. */
void tg_control_end_waiting(struct tg_control *control, const struct tg_settings *settings,
                            struct tg_launch launch);

/* Opens the control block that tg_control_name has named. Returns NULL if it is gone or has another
 * version. */
struct tg_control *tg_control_open(const char *name);

/* Does the same for a helper or an onlooker, which does not count as one of the rank's processes. */
struct tg_control *tg_control_open_as_helper(const char *name);

/* Tells the agent whether another process of the rank is attached to the control block. `file` is the block's
 * open file, if it has one. A file system without locks cannot show that, and gives false. */
bool tg_control_has_others(const struct tg_control *control, int file);

#endif
