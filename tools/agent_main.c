#include <string.h>

#include "agent/agent.h"
#include "agent/monitor/judge.h"
#include "agent/recovery/successor.h"
#include "agent/relay/clocks.h"
#include "core/log.h"
#include "core/stack.h"
#include "runtime/control/helper_entry.h"
#include "runtime/control/helpers.h"

static void serve(void *control)
{
    tg_agent_serve(control);
}

static void succeed(void *control)
{
    tg_agent_succeed(control);
}

/* The agent's command line is private:
 *
 *     tracegather-agent FOLDER                     serves a running rank
 *     tracegather-agent FOLDER recover             succeeds a dead agent at the rank's end
 *     tracegather-agent FOLDER recover TRACE ID    recovers a spool folder for `merge`
 *     tracegather-agent TRACE clocks WINDOW        bounds the clocks of a running job
 *     tracegather-agent TRACE judge                answers a question of the monitor
 *
 * It ends by _Exit, because HDF5 cannot be shut down safely after a failed write. */
int main(int argc, char **argv)
{
    if (argc == 4 && strcmp(argv[2], TG_MODE_CLOCKS) == 0)
        _Exit(tg_clock_keeper_main(argv[1], strtoll(argv[3], NULL, 10)) ? TG_OK : TG_FAILED);
    if (argc == 3 && strcmp(argv[2], TG_MODE_JUDGE) == 0)
        _Exit(tg_judge_main(argv[1]) ? TG_OK : TG_FAILED);
    bool recovers = argc > 2 && strcmp(argv[2], TG_MODE_RECOVER) == 0;
    if (recovers && argc == 5)
        _Exit(tg_agent_recover(argv[1], argv[3], strtoull(argv[4], NULL, 16)) ? TG_OK : TG_FAILED);
    struct tg_control *control = tg_helper_enter(argc, argv, TG_FILE_AGENT);
    tg_call_despite_stack_limit(recovers ? succeed : serve, control);
    _Exit(TG_OK);
}
