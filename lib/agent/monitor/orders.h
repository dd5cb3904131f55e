/* An order tells a monitored rank to keep a window. The monitor's orders reach every rank as a file in the
 * exchange folder (analysis/hang/exchange.h). The watchdog's thread finds them there, beside those of
 * `trigger`, and hands both to the agent's main thread through a queue. */
#ifndef TG_AGENT_MONITOR_ORDERS_H
#define TG_AGENT_MONITOR_ORDERS_H

#include "agent/monitor/ring.h"

struct tg_order {
    int64_t id;
    int64_t window; /* It is the window's number, or TG_NONE for the rank's next. */
    /* In the file its times are on rank 0's clock. Without steps or times, the window begins at once. */
    struct tg_passage passage;
    int64_t length;   /* That is the length of a window that begins at once. */
    int64_t to_wall;  /* Adding this to rank 0's clock gives Unix time. */
    int64_t is_ahead; /* The window has not begun, so GPUs can be traced in it. */
};

/* Rank 0 calls these. A failure to post is logged. */
bool tg_order_post(const struct tg_control *control, struct tg_order order);
void tg_order_withdraw(const struct tg_control *control);

/* The watchdog calls this with the open exchange folder, or -1. */
void tg_orders_look(struct tg_control *control, int folder);

/* Queues a window that the watchdog has granted to `trigger`. It has steps, or else a length. */
void tg_orders_add_triggered(struct tg_control *control, struct tg_interval steps, int64_t length);

bool tg_orders_are_waiting(void);

/* Takes the next order off the queue, with its times on the rank's own clock. */
bool tg_orders_take(struct tg_order *order);

#endif
