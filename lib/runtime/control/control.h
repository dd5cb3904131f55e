/* A control block is what one launched rank's processes share with their agent: a private folder on the node,
 * and this struct, mapped from a file in it. Nobody waits for anybody to write to it. */
#ifndef TG_RUNTIME_CONTROL_CONTROL_H
#define TG_RUNTIME_CONTROL_CONTROL_H

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "core/files.h"
#include "core/launcher.h"
#include "core/life.h"
#include "core/notes.h"
#include "core/settings.h"
#include "runtime/control/live_state.h"

/* Tells a process its control block's folder, or TG_NO_FOLDER if there is none, or where a waiting control
 * block is open. */
#define TG_CONTROL_VARIABLE "TG_SLOT"
#define TG_NO_FOLDER "none"

/* The files in the folder. */
#define TG_FILE_CONTROL "control"
#define TG_FILE_SPOOL "spool."    /* and a number: one for each recording process */
#define TG_FILE_MEMBERS "members" /* of communicators */
#define TG_FILE_OUTBOX "outbox"   /* this rank's packets */
#define TG_FILE_INBOX "inbox"     /* on rank 0: every rank's packets */
#define TG_FILE_EARLY "early"     /* on rank 0: those that came before their trace began */
#define TG_FILE_AGENT "agent"     /* locked while that helper lives */
#define TG_FILE_PROXY "proxy"
#define TG_FILE_CHECKPOINT "checkpoint." /* and 0 or 1 */
#define TG_FILE_MIRROR "mirror"          /* of a control page that lies in its owner's memory */

/* X(enumerator, the reason stored in the trace) */
#define TG_DROP_REASONS(X) \
    X(TG_DROP_SPOOL_LIMIT, "the spool reached --spool-limit") \
    X(TG_DROP_STORAGE, "the spool's storage failed") \
    X(TG_DROP_DAMAGE, "the spool was damaged") \
    X(TG_DROP_MEMORY, "out of memory") \
    X(TG_DROP_CUPTI, "CUPTI dropped the records") \
    X(TG_DROP_TIMESTAMP, "CUPTI gave impossible times")

#define TG_DROP_ENUMERATOR(enumerator, reason) enumerator,
enum tg_drop_reason {
    TG_DROP_REASONS(TG_DROP_ENUMERATOR) TG_DROP_REASON_COUNT
};

/* Who made the control block's one MPI_Init. */
enum tg_host {
    TG_HOST_NOBODY,
    TG_HOST_PROGRAM,
    TG_HOST_PROXY,
};

enum tg_job_state {
    TG_JOB_RUNNING,
    TG_JOB_SUCCEEDED,
    TG_JOB_FAILED,
};

enum tg_gather_state {
    TG_GATHER_NOT_STARTED,
    TG_GATHER_RUNNING,
    TG_GATHER_DONE,
    TG_GATHER_ABANDONED, /* packets cannot reach rank 0, but the trace could take them */
    TG_GATHER_FAILED,    /* rank 0 could not write, and has said so */
};

enum tg_writer_state {
    TG_WRITER_OPEN,
    TG_WRITER_CLOSED,
    TG_WRITER_FAILED,
};

/* Whether this node's other ranks are traced too, without which a gather would wait for ever. */
enum tg_rendezvous_state {
    TG_RENDEZVOUS_ALL_PRESENT,
    TG_RENDEZVOUS_PENDING,
    TG_RENDEZVOUS_SOME_ABSENT,
};

/* A rank whose profile has stopped has sent all that it has, though it may start again. */
enum tg_rest {
    TG_AT_WORK,
    TG_REST_REQUESTED,
    TG_AT_REST,
};

enum {
    TG_HISTORY = 8192, /* rings hold this many of the latest entries */
    TG_CLOCK_HISTORY = 256,
    TG_MAX_ORDERS = 8,
};

struct tg_window_state {
    _Atomic uint64_t window_step; /* see windows.h; read on every event */

    pthread_mutex_t lock;
    pid_t driver; /* the process whose steps count */
    int64_t step;
    bool warming_up;
    struct tg_window_note open;        /* with an end once it is cut */
    _Atomic uint64_t used_window_step; /* the latest at which an event was recorded */
    _Atomic bool triggered;
    _Atomic int64_t triggered_length; /* of the next timed window; 0 for --window-seconds */
    int64_t order_count;
    struct tg_interval orders[TG_MAX_ORDERS]; /* the steps of the latest windows that `trigger` asked for */
    _Atomic int64_t stopped_at;               /* when MPI_Finalize or the exit last ended recording */

    int64_t first_window; /* the present trace's window 0: numbers here never start again */
    _Atomic int64_t closed_count, packed_count;
    struct tg_window_note closed[TG_HISTORY];

    _Atomic int64_t move_count;
    struct tg_move {
        int64_t time;
        uint64_t window_step;
    } moves[TG_HISTORY];
};

/* Between the gather and the agent. Sizes count bytes from the start of the outbox or the inbox. */
struct tg_gather_link {
    _Atomic int host, state, rendezvous;
    _Atomic int64_t rendezvous_deadline; /* 0 for none */
    _Atomic uint64_t outbox_size, outbox_committed;
    _Atomic int64_t flush_requested, flush_packed, flush_committed;
    _Atomic bool seal_requested, sealed; /* sealed: the outbox ends with the rank's last packet */

    _Atomic bool agent_lost; /* and the user was told; recording goes on */
    _Atomic bool proxy_left; /* of its own accord, so that the launcher expects no more of it */

    _Atomic int64_t ahead_of_root; /* the best estimate of this clock minus rank 0's */
    _Atomic int64_t clock_count;
    struct tg_clock_note clocks[TG_CLOCK_HISTORY];

    /* Rank 0 only. */
    _Atomic uint64_t inbox_size, inbox_committed;
    _Atomic bool close_requested;
    _Atomic int writer;
};

/* Asks the agent to end the present trace. */
struct tg_handover {
    _Atomic bool requested; /* cleared by the agent, once `next` is in force and its trace has begun */
    bool discard;           /* `run` began the present trace only because it knew of no profile */
    struct tg_settings next;
    _Atomic bool superseded; /* the program has started ranks of its own, and the trace is theirs */
    _Atomic bool withdrawn;  /* the agent has made way for them */
};

struct tg_control {
    struct tg_window_state windows;

    /* Fixed before any other process starts, except where a profile changes them (profile.h). */
    uint64_t layout;
    struct tg_settings settings;
    struct tg_launch launch;
    struct tg_launch variables; /* what the launcher's variables alone said */
    struct tg_path folder;      /* empty if none could be made: the rank then only joins the gather */
    char descriptor[48];        /* of a control block that was made waiting: how other processes open it */
    char command[16384];
    cpu_set_t launcher_cpus;
    int64_t started;
    pid_t owner;      /* the job's rank ends when this process does */
    bool owner_waits; /* it is `run`, not the program */
    bool recorded;
    bool waiting;   /* for a profile. Until then it has no folder and no helpers, and counts as failed */
    bool of_run;    /* `run` made it, or the control block inside which this rank was started */
    bool nested;    /* the latter */
    pid_t profiler; /* the process whose profile chose the settings, or 0 */
    struct tg_settings run_settings;

    struct tg_handover handover;
    _Atomic uint64_t trace_id; /* the present trace's; the first has the job's */
    struct tg_gather_link link;
    _Atomic int job, rest;
    _Atomic bool in_use; /* some process has used the tracer */
    _Atomic bool failed; /* tracing has stopped, and the user was told */
    _Atomic bool agent_finished;
    _Atomic uint32_t doorbell;  /* a futex that wakes the agent */
    _Atomic uint64_t heartbeat; /* rises while the agent makes progress */
    _Atomic uint32_t spool_count;
    _Atomic uint64_t members_size;
    _Atomic int64_t dropped[TG_DROP_REASON_COUNT];

    struct tg_live_state live_state;
};

/* Release 0.1.0 had a smaller live state, and all that comes before it was as it is here. */
#define TG_RELEASED_CONTROL_SIZE 1562856
_Static_assert(offsetof(struct tg_control, live_state) == 616296,
               "`merge` reads release 0.1.0's control blocks");

/* Owned by this process. NULL only if memory runs out. */
struct tg_control *tg_control_create(const struct tg_settings *settings, struct tg_launch launch,
                                     char *const *command);

/* A control block in memory alone, which processes can join before anything is traced. NULL if there can be
 * none. */
struct tg_control *tg_control_create_waiting(char *const *command);

/* Gives a waiting control block its settings and its folder. */
void tg_control_end_waiting(struct tg_control *control, const struct tg_settings *settings,
                            struct tg_launch launch);

/* Puts these settings in force. */
void tg_control_apply(struct tg_control *control, const struct tg_settings *settings);

/* Takes the value of TG_CONTROL_VARIABLE. NULL if that control block is gone. */
struct tg_control *tg_control_open(const char *name);

/* Opens the control file of a job that has ended, which release 0.1.0 may have written. The caller must not
 * touch the live state. Returns NULL if the file is neither this build's nor that release's. */
struct tg_control *tg_control_open_for_recovery(const char *path);

/* The value for TG_CONTROL_VARIABLE. */
const char *tg_control_name(const struct tg_control *control);

struct tg_path tg_control_file(const struct tg_control *control, const char *name);

/* Allocated. Members that cannot be read, or are no ranks of the job, leave the place with no runs. */
struct tg_rank_range *tg_control_read_members(const struct tg_control *control, struct tg_members_ref *place);

/* Whether rank 0 could not write the trace, as far as this rank has heard. */
static inline bool tg_root_has_failed(const struct tg_control *control)
{
    return control->link.state == TG_GATHER_FAILED || control->link.writer == TG_WRITER_FAILED;
}

/* Whether this caller gets, or already had, the right to call MPI_Init. */
bool tg_control_claim_mpi(struct tg_control *control, enum tg_host host);

/* Stops recording for good. True for the first caller, who tells the user why. */
bool tg_control_fail(struct tg_control *control);

void tg_control_wake_agent(struct tg_control *control);

/* Sleeps until the doorbell differs from `heard` or the time is up. */
void tg_control_await_doorbell(struct tg_control *control, uint32_t heard, int64_t nanoseconds);

#endif
