/* Prints the messages of a job's processes without harm to the job. Standard error is the program's: it may
 * be closed, lead to a file of the program's data, or be a pipe that is full or has no reader.
 *
 * A process prints only while descriptor 2 is still the stream that its rank began with. What it cannot print
 * goes through the control block to the agent, which holds that stream open. */
#ifndef TG_RUNTIME_CONTROL_MESSAGES_H
#define TG_RUNTIME_CONTROL_MESSAGES_H

#include "runtime/control/control.h"

/* Sends this process's later messages (core/log.h) this way. `*control` is read for each, and may be NULL.
 * This must be called before the program has run. */
void tg_messages_guard(struct tg_control *const *control);

/* Returns what descriptor 2 was at that call. */
struct tg_file_id tg_messages_first_stream(void);

/* Whether messages may go to descriptor 2 as it is now. */
bool tg_messages_may_print(void);

/* The agent calls this to print the messages that have been passed to it. */
void tg_messages_print_passed(struct tg_control *control);

#endif
