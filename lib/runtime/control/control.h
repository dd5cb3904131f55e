/* The control block: the memory that the processes of one launched rank share. It is mapped from a file in
 * the rank's spool folder, a private folder on the node.
 *
 * Four kinds of process map it:
 *
 *   owner     The rank ends when this process does. It made the control block, and is `run` or the program.
 *   program   These are the traced processes: the rank's program, its children and wrapper scripts.
 *   agent     It packs the program's events, and on rank 0 it writes the trace.
 *   proxy     It calls MPI for a program that does not. Only some ranks have one (delivery_plan.h).
 *
 * Anybody may read any section, without a lock. The sections differ in who writes them:
 *
 *   +------------+---------------------------------------------------------------------------+
 *   | version    | the owner, once                                                           |
 *   | windows    | program and agent, under the section's lock, through windows.h            |
 *   | launch     | the owner, before any other process records                               |
 *   | setup      |   the same                                                                |
 *   | settings   | the owner; later a profile, or the agent on its behalf, while no window   |
 *   | capture    |   is open. Both sections change through tg_control_apply                  |
 *   | states     | anybody, but only through the transitions of states.h                     |
 *   | program    | the program                                                               |
 *   | agent      | the agent                                                                 |
 *   | gather     | the owner of MPI: the program or the proxy. With no gather, the agent     |
 *   | shared     | anybody. Its counters only rise, and its flags are only set               |
 *   | live_state | each thread of the program, in its own entry (live_state.h)               |
 *   +------------+---------------------------------------------------------------------------+
 *
 * The file outlasts a job that is killed. A successor of the agent may then write in any section, since it is
 * the only process left. It must not trust what it reads, because a dying program can write anywhere. */
#ifndef TG_RUNTIME_CONTROL_CONTROL_H
#define TG_RUNTIME_CONTROL_CONTROL_H

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "core/array.h"
#include "core/files.h"
#include "core/launcher.h"
#include "core/liveness.h"
#include "core/notes.h"
#include "core/settings.h"
#include "runtime/control/capture_plan.h"
#include "runtime/control/delivery_plan.h"
#include "runtime/control/live_state.h"
#include "runtime/control/states.h"

/* The version of the layout below. Raise it with any change to that layout, or to a struct within it, except
 * for a new setting. Version 1 was released, and agent/recovery/format_1.c converts it. */
#define TG_CONTROL_VERSION 2
#define TG_CONTROL_MAGIC UINT32_C(0x62636774) /* "tgcb" */

/* This variable passes the result of tg_control_name to the processes of the rank. */
#define TG_CONTROL_VARIABLE "TG_SLOT"
#define TG_NO_FOLDER "none"

/* The files in the spool folder. */
#define TG_FILE_CONTROL "control"
#define TG_FILE_SPOOL "spool."           /* A number follows. Each process that records has one. */
#define TG_FILE_PENDING "pending."       /* A process id follows. See runtime/pending.h. */
#define TG_FILE_MEMBERS "members"        /* It lists the ranks of each communicator. */
#define TG_FILE_OUTBOX "outbox"          /* It holds this rank's packets. */
#define TG_FILE_INBOX "inbox"            /* On rank 0, it holds the packets that the gather has brought. */
#define TG_FILE_EARLY "early"            /* On rank 0, it holds packets whose trace has not begun yet. */
#define TG_FILE_AGENT "agent"            /* It is locked while the agent lives. */
#define TG_FILE_PROXY "proxy"            /* It is locked while the proxy lives. */
#define TG_FILE_CHECKPOINT "checkpoint." /* 0 or 1 follows. */
#define TG_FILE_NESTED "nested." /* It links to the spool folder of a rank that has superseded this one. */
#define TG_FILE_MIRROR "mirror"  /* It is the agent's copy of a control block that is in no file. */
#define TG_FILE_ALERTS "alerts"  /* On rank 0, it gains a line of JSON for each alert. */

/* Why events may be lost: X(enumerator, the reason that the trace stores). */
#define TG_DROP_REASONS(X) \
    X(TG_DROP_SPOOL_LIMIT, "the spool reached --spool-limit") \
    X(TG_DROP_STORAGE, "the spool's storage failed") \
    X(TG_DROP_DAMAGE, "the spool was damaged") \
    X(TG_DROP_MEMORY, "out of memory") \
    X(TG_DROP_CUPTI, "NCCL or CUPTI dropped the records, or never gave them") \
    X(TG_DROP_TIMESTAMP, "NCCL or CUPTI gave impossible times") \
    X(TG_DROP_REENTRY, "a signal handler interrupted the recorder") \
    X(TG_DROP_DESCRIPTORS, "the program had no free file descriptor") \
    X(TG_DROP_ADDRESS_SPACE, "the spool reached its share of ulimit -v") \
    X(TG_DROP_UNREAD, "a spool could not be read, and counts as one event") \
    X(TG_DROP_SPAWNED, "a spawned MPI process is not traced, and counts as one event") \
    X(TG_DROP_OPERATORS, "a window's operators died with the rank, and count as one")

enum tg_drop_reason {
    TG_DROP_REASONS(TG_ENUMERATOR) TG_DROP_REASON_COUNT
};

/* The sizes of the rings. Entry N of a ring lies at N modulo its size, so it holds the latest entries. */
enum {
    TG_HISTORY = 8192,
    TG_CLOCK_HISTORY = 256,
    TG_MAX_REQUESTS = 8,
};

/* Declares settings with room to grow. A new setting at the end of the struct then moves nothing here, and
 * `merge` reads it as 0 from the control block of an earlier build. */
#define TG_SETTINGS_WITH_ROOM(name) \
    union { \
        struct tg_settings name; \
        char name##_room[64 << 10]; \
    }

struct tg_window_state {
    /* These are read or written without the lock. */
    _Atomic uint64_t window_step;      /* Every event reads it. windows.h describes it. */
    _Atomic uint64_t used_window_step; /* The latest window_step at which an event was recorded. */
    _Atomic bool triggered;
    _Atomic bool lock_is_stuck;           /* Nobody waits for the lock any more. */
    _Atomic int16_t owing_sources;        /* See late_sources.h. */
    _Atomic int32_t undelivered_plus_one; /* See late_sources.h. It is 0 if no source is late. */
    _Atomic int64_t triggered_length;     /* The next timed window's duration, or 0 for --window-seconds. */
    _Atomic int64_t stopped_at;           /* When MPI_Finalize or the exit last stopped the recording. */

    pthread_mutex_t lock;
    pid_t stepping_process;    /* Only this process's steps count. It is the first to begin one. */
    uint32_t gpu_requested_at; /* A monitored rank's timed trigger began at this millisecond. It wraps. */
    int64_t step;
    _Atomic bool warming_up;       /* The buffering sources run, though nothing of theirs may be kept yet. */
    _Atomic bool gpu_is_requested; /* A monitored rank keeps the GPU work that is launched now. */
    struct tg_window_note open;    /* Its `window` is TG_NONE if none is open. A cut sets its `end`. */
    int64_t request_count;
    struct tg_interval requests[TG_MAX_REQUESTS]; /* The steps that `trigger` has asked for. */

    /* Window numbers run on from one trace to the next. This one is the present trace's window 0. */
    int64_t first_window;
    _Atomic int64_t closed_count;
    struct tg_window_note closed[TG_HISTORY];

    /* The values that window_step has had, for events that are reported late. */
    _Atomic int64_t change_count;
    struct tg_window_step_change {
        int64_t time;
        uint64_t window_step;
    } changes[TG_HISTORY];
};

struct tg_setup_section {
    pid_t owner;
    bool owner_is_run; /* `run` has stayed as the program's parent, and will finish the rank. */
    bool is_waiting;   /* No profile has begun. There is no folder or helper, and tracing counts as failed. */
    bool is_under_run; /* `run` has started this rank, or the program that started it. */
    bool is_nested;    /* A program under `run` has started this rank. */
    int revision;      /* The job's packets keep this revision of the schema, whichever build merges them. */
    int64_t started;
    struct tg_launch detected; /* What the launcher's variables said. A framework may override `launch`. */
    struct tg_path folder;     /* It is empty if none could be made. The rank then sends no packets. */
    struct tg_path rendezvous_folder; /* It is that of the rank's first output. */
    char segment[48]; /* The name by which other processes attach a control block that began by waiting. */
    struct tg_file_id standard_error; /* The owner had this one when it started. */
    char command[16384];
    cpu_set_t launcher_cpus;
    TG_SETTINGS_WITH_ROOM(run_settings); /* A profile's options are combined with these. */
};

struct tg_program_section {
    pid_t profiler;                            /* The process whose profile chose the settings, or 0. */
    _Atomic bool in_use;                       /* Some process has called the tracer. */
    _Atomic bool uses_gpu;                     /* Some process has a source that traces GPUs. */
    _Atomic uint32_t spool_count, spools_made; /* The first counts the attempts. */
    _Atomic bool holds_operators;              /* PyTorch's profiler has events that are in no spool yet. */
    _Atomic uint64_t members_size;
    _Atomic int64_t flush_requested; /* It counts the calls of tracegather_flush(). */
    _Atomic int64_t flush_abandoned; /* The program stopped waiting for this one. */

    /* These go with a handover, and the first also with superseding (states.h). */
    bool discards_trace; /* `run` began the present trace only because it knew of no profile. */
    TG_SETTINGS_WITH_ROOM(next_settings);
};

/* Here and in the gather's section, sizes count bytes from the start of the outbox or the inbox. */
struct tg_agent_section {
    _Atomic uint64_t trace_id; /* The present trace's id. The owner gives the first trace that of the job. */
    _Atomic int64_t packed_windows;
    _Atomic int64_t flush_packed; /* The events of this many flushes are in the outbox. */
    _Atomic uint64_t outbox_size;
    _Atomic bool sealed;              /* The outbox ends with the rank's last packet. */
    _Atomic uint64_t inbox_committed; /* Rank 0 has committed this much to the trace. */
    _Atomic uint64_t heartbeat;       /* It rises while the agent makes progress. */
    _Atomic uint32_t repairs_done;    /* It has answered this many of `repairs_wanted`. */
    _Atomic bool finished;

    /* These describe the relay (agent/relay/folder.h). */
    _Atomic uint64_t outbox_relayed;        /* This much is in the trace. */
    _Atomic bool relay_is_closed;           /* Rank 0 does not take this rank's packets at present. */
    uint64_t joined_trace_id, joined_inode; /* They identify the latest trace that has taken them. */
};

struct tg_gather_section {
    _Atomic uint64_t outbox_committed; /* This much is in the trace, so the agent may delete it. */
    _Atomic int64_t flush_committed;
    _Atomic uint64_t bytes_moved;     /* It rises while any rank's packets move to rank 0. */
    _Atomic bool seal_requested;      /* Every rank is ending, so the agent should write its last packet. */
    _Atomic uint64_t proxy_heartbeat; /* It rises while the proxy's process runs. */
    _Atomic bool proxy_left;          /* The proxy ended of its own accord, and owes the launcher nothing. */

    /* Only rank 0 uses these. */
    _Atomic uint64_t inbox_size;
    _Atomic bool close_requested;

    _Atomic int64_t ahead_of_root; /* The best estimate of this rank's clock minus rank 0's. */
    _Atomic int64_t clock_count;
    struct tg_clock_note clocks[TG_CLOCK_HISTORY];
};

struct tg_shared_section {
    _Atomic bool failed;     /* Recording has stopped for good, and the user has been told. */
    _Atomic bool agent_lost; /* The agent is dead or stuck, and the user has been told. Recording goes on. */
    _Atomic bool losses_told;
    _Atomic uint32_t doorbell; /* This futex wakes the agent. */
    _Atomic int64_t dropped[TG_DROP_REASON_COUNT];
    _Atomic pid_t agent, proxy;      /* Each is 0 until that helper has started. */
    _Atomic uint32_t repairs_wanted; /* It rises when a process cannot spool (agent/folder.h). */

    /* The agent prints these for processes that could not, and frees them again (messages.h). */
    struct tg_passed_message {
        _Atomic bool is_taken;
        _Atomic uint32_t length; /* It is 0 until the line is whole. */
        char line[1024];
    } messages[8];
};

struct tg_control {
    uint32_t magic, version;
    struct tg_window_state windows;
    struct tg_launch launch;
    struct tg_setup_section setup;
    TG_SETTINGS_WITH_ROOM(settings);
    struct tg_capture_plan capture;
    struct tg_states states;
    struct tg_program_section program;
    struct tg_agent_section agent;
    struct tg_gather_section gather;
    struct tg_shared_section shared;
    struct tg_live_state live_state;
};

static inline bool tg_has_folder(const struct tg_control *control)
{
    return control->setup.folder.text[0] != '\0';
}

/* Whether the events of this rank's windows are being kept. */
static inline bool tg_keeps_events(const struct tg_control *control)
{
    return control->capture.records && !control->shared.failed;
}

/* Whether the agent keeps only summaries of the rank's events, and the windows that rank 0 asks for. */
static inline bool tg_is_monitored(const struct tg_control *control)
{
    return control->settings.capture == TG_CAPTURE_MONITOR;
}

/* Whether the program waits in tracegather_flush(). */
static inline bool tg_is_flushing(const struct tg_control *control)
{
    return control->program.flush_requested >
           TG_MAX(control->gather.flush_committed, control->program.flush_abandoned);
}

/* Returns how much of the outbox is in the trace, by whichever way. */
static inline uint64_t tg_outbox_committed(const struct tg_control *control)
{
    return TG_MAX(control->gather.outbox_committed, control->agent.outbox_relayed);
}

/* Puts these settings in force, with the capture plan that follows from them. */
void tg_control_apply(struct tg_control *control, const struct tg_settings *settings);

/* Returns what the control block and its folder show of the facts that decide the delivery. */
struct tg_delivery_facts tg_control_delivery_facts(const struct tg_control *control);

/* Decides on those facts, for a caller that has none to add. */
struct tg_delivery_plan tg_control_delivery(const struct tg_control *control);

/* Returns the name by which another process can open the control block: its folder, the segment of a
 * waiting control block, or TG_NO_FOLDER. */
const char *tg_control_name(const struct tg_control *control);

/* Returns the path of a file in the spool folder, or an empty path if there is no folder. */
struct tg_path tg_control_file(const struct tg_control *control, const char *name);

/* Opens such a file as a private one, and needs little stack. */
int tg_control_open_file(const struct tg_control *control, const char *name, int flags);

/* A helper's file counts as there once the helper has started, even if something deletes it. */
bool tg_control_has_file(const struct tg_control *control, const char *name);

/* Whether the helper that this file is named after is at work. It needs neither the file nor a descriptor. */
bool tg_control_file_is_locked(const struct tg_control *control, const char *name);

/* Stops recording for good. Returns true to the first caller, who must tell the user why. */
bool tg_control_fail(struct tg_control *control);

void tg_control_wake_agent(struct tg_control *control);

/* These wake the agent's sampler when a window opens, and let it sleep until then or until the time is up. */
void tg_control_announce_window(struct tg_control *control);
void tg_control_await_window(struct tg_control *control, int64_t nanoseconds);

/* Sleeps until the doorbell's value differs from `heard`, or the time is up. */
void tg_control_await_doorbell(struct tg_control *control, uint32_t heard, int64_t nanoseconds);

#endif
