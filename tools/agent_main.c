#include "agent/agent.h"
#include "core/log.h"
#include "record/helpers.h"

int main(int argc, char **argv)
{
    tg_agent_serve(tg_helper_enter(argc, argv));
    /* Not exit(): after a failed write, HDF5 cannot be shut down safely. */
    _Exit(TG_OK);
}
