/* Tells the user what a rank has dropped. */
#ifndef TG_AGENT_LOSSES_H
#define TG_AGENT_LOSSES_H

#include "runtime/control/control.h"

/* Prints one message with the count and the reasons, or none if nothing was dropped. */
void tg_report_losses(const struct tg_control *control);

#endif
