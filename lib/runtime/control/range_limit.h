/* The limit on open ranges, which a traced process and its agent must agree on. */
#ifndef TG_RUNTIME_CONTROL_RANGE_LIMIT_H
#define TG_RUNTIME_CONTROL_RANGE_LIMIT_H

/* The agent awaits the ends of this many ranges of a thread, and of as many spans of a process. */
enum {
    TG_MAX_OPEN_RANGES = 1 << 16
};

#endif
