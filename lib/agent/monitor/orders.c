#include "agent/monitor/orders.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "analysis/hang/exchange.h"
#include "core/clock.h"
#include "core/log.h"
#include "runtime/control/step_requests.h"
#include "runtime/control/windows.h"

static struct {
    pthread_mutex_t lock;
    struct tg_order orders[2 * TG_MAX_REQUESTS];
    size_t added, taken;
    int64_t last_id; /* Only the watchdog uses this. */
} queue = {PTHREAD_MUTEX_INITIALIZER};

static struct tg_path folder_of(const struct tg_control *control)
{
    return tg_exchange_path(control->settings.output, control->agent.trace_id);
}

bool tg_order_post(const struct tg_control *control, struct tg_order order)
{
    order.to_wall = tg_clock_to_wall();
    order.id = tg_now() + order.to_wall;
    int folder = tg_exchange_open(folder_of(control).text, true);
    bool posted = (folder >= 0 && tg_exchange_write(folder, TG_KEEP, &order, sizeof order)) ||
                  tg_fail("cannot write in %s: %s; the monitor gets no window", folder_of(control).text,
                          strerror(errno));
    if (folder >= 0)
        close(folder);
    return posted;
}

void tg_order_withdraw(const struct tg_control *control)
{
    tg_exchange_remove(folder_of(control).text, TG_KEEP);
}

static void add(struct tg_control *control, struct tg_order order)
{
    if (order.length > 0) {
        order.passage.times = (struct tg_interval){tg_now(), tg_now() + order.length};
        control->windows.triggered_length = order.length;
        control->windows.triggered = true;
    }
    pthread_mutex_lock(&queue.lock);
    if (queue.added - queue.taken < TG_COUNT(queue.orders))
        queue.orders[queue.added++ % TG_COUNT(queue.orders)] = order;
    pthread_mutex_unlock(&queue.lock);
    tg_control_wake_agent(control);
}

/* Without a gather, nothing but the time of day relates this rank's clock to rank 0's. */
static int64_t ahead_of_root(const struct tg_control *control, const struct tg_order *order)
{
    return control->gather.clock_count > 0 ? control->gather.ahead_of_root
                                           : order->to_wall - tg_clock_to_wall();
}

void tg_orders_look(struct tg_control *control, int folder)
{
    struct tg_order order = {0};
    tg_exchange_read_record(folder, TG_KEEP, &order, sizeof order);
    /* A launcher may give a later job the id of one that was killed with an order in its folder. */
    if (!order.id || order.id == queue.last_id ||
        order.id - order.to_wall + ahead_of_root(control, &order) < control->setup.started)
        return;
    struct tg_interval steps = order.passage.steps;
    if (order.is_ahead && steps.end > steps.first && !tg_windows_request(control, &steps))
        return;
    queue.last_id = order.id;
    order.passage.times.first += ahead_of_root(control, &order);
    order.passage.times.end += ahead_of_root(control, &order);
    add(control, order);
}

void tg_orders_add_triggered(struct tg_control *control, struct tg_interval steps, int64_t length)
{
    add(control,
        (struct tg_order){.window = TG_NONE, .passage.steps = steps, .length = length, .is_ahead = true});
}

bool tg_orders_are_waiting(void)
{
    pthread_mutex_lock(&queue.lock);
    bool are_waiting = queue.taken < queue.added;
    pthread_mutex_unlock(&queue.lock);
    return are_waiting;
}

bool tg_orders_take(struct tg_order *order)
{
    pthread_mutex_lock(&queue.lock);
    bool has_one = queue.taken < queue.added;
    if (has_one)
        *order = queue.orders[queue.taken++ % TG_COUNT(queue.orders)];
    pthread_mutex_unlock(&queue.lock);
    return has_one;
}
