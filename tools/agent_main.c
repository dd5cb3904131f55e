#include <string.h>

#include "agent/agent.h"
#include "core/log.h"
#include "runtime/control/helpers.h"

/* FOLDER [recover [TRACE ID]]. It ends by _Exit: after a failed write, HDF5 cannot be shut down safely. */
int main(int argc, char **argv)
{
    bool recovers = argc > 2 && strcmp(argv[2], TG_TASK_RECOVER) == 0;
    if (recovers && argc == 5)
        _Exit(tg_agent_recover(argv[1], argv[3], strtoull(argv[4], NULL, 16)) ? TG_OK : TG_FAILED);
    (recovers ? tg_agent_succeed : tg_agent_serve)(tg_helper_enter(argc, argv, TG_FILE_AGENT));
    _Exit(TG_OK);
}
