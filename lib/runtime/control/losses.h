/* Tells the user what a rank has dropped. */
#ifndef TG_RUNTIME_CONTROL_LOSSES_H
#define TG_RUNTIME_CONTROL_LOSSES_H

#include "runtime/control/control.h"

/* Prints one message with the count and the reasons, or none if nothing was dropped. The agent calls this at
 * the rank's end, and then the owner, in case the agent could not. Only the first call prints. */
void tg_report_losses(struct tg_control *control);

#endif
