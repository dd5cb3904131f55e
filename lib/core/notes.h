/* Notes are what a trace says about its ranks, beside their events. Each struct is a row of a table in the
 * file. */
#ifndef TG_CORE_NOTES_H
#define TG_CORE_NOTES_H

#include <stdint.h>

struct tg_rank_note {
    int32_t rank;
    int32_t recorded; /* It is 0 if --ranks left the rank out. */
    uint64_t clock_id;
    int64_t started; /* It is on the rank's own clock. */
    int64_t to_wall; /* Adding this to the rank's own clock gives Unix time. */
    char host[72];
};

/* A text that is not known is empty. */
struct tg_device_note {
    int32_t rank, device;
    char name[128];
    char uuid[48];   /* It begins with "GPU-" or "MIG-", as in nvidia-smi. */
    char bus_id[24]; /* It is the PCI address, such as 0000:B0:00.0. */
};

/* All of a rank's events in a window come before this note, except calls and kernels that outlast it. */
struct tg_window_note {
    int32_t rank, window;
    int64_t begin, end; /* They are on the rank's own clock. */
    int64_t first_step, last_step;
};

/* At `time` on its own clock, the rank was `offset` ahead of rank `reference`, give or take `error`.
 * An error of 0 means that the two read one clock. */
struct tg_clock_note {
    int32_t rank, reference;
    int64_t time, offset, error;
};

/* Says what a row of `drops` means. The numbers are stored in traces. */
enum tg_drop_kind {
    TG_DROPPED_EVENTS,        /* `count` events were lost. */
    TG_DROPPED_END_OF_INPUT,  /* An imported file was truncated, so its window is incomplete. */
    TG_DROPPED_CLOCK_SAMPLES, /* The job's communication has replaced clock samples. No event was lost. */
};

struct tg_drop_note {
    int32_t rank, window;
    int64_t count;
    char reason[63];
    uint8_t kind;
};

/* An alert is one line of JSON, which is cut into as many rows as it needs. */
struct tg_alert_note {
    int32_t number; /* It counts the alerts from 0. */
    char json[252]; /* It ends in a zero byte. */
};

#endif
