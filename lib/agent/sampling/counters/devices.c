#include "agent/sampling/counters/devices.h"

#include <pthread.h>
#include <unistd.h>

#include "agent/sampling/counters/gpus.h"
#include "agent/sampling/counters/infiniband.h"
#include "core/clock.h"

enum {
    GPU_PART = 2000,
    PORT_PART = 10000,
    RANKS_PER_SECOND = 8,
};

/* While `is_asked` is set, only the reader uses the fields below it. */
struct tg_devices {
    bool has_infiniband, has_reader;
    int64_t port_period;

    pthread_mutex_t lock; /* It guards the next two. */
    pthread_cond_t changed;
    bool is_closed, is_asked;

    struct tg_batch readings;
    struct tg_gpus gpus;
    struct tg_infiniband infiniband;
    struct tg_pace gpu_pace, port_pace;
};

static void destroy(struct tg_devices *devices)
{
    tg_infiniband_close(&devices->infiniband);
    tg_batch_free(&devices->readings);
    free(devices);
}

/* A first reading only gives a baseline, and takes long. The second follows soon, since jobs may be short. */
static void end_reading(struct tg_pace *pace, int64_t now, int64_t period, int part)
{
    if (pace->read_at)
        tg_pace_end(pace, now, period, part);
    else
        tg_pace_end(pace, now, period / 5, 0);
}

static void read_what_is_due(struct tg_devices *devices)
{
    int64_t now = tg_now();
    if (devices->has_infiniband && tg_pace_begin(&devices->port_pace, now)) {
        if (!devices->port_pace.read_at)
            tg_infiniband_open(&devices->infiniband);
        tg_read_infiniband(
            &devices->infiniband,
            tg_since_last((struct tg_rows_out){&devices->readings, .end = now}, &devices->port_pace));
        end_reading(&devices->port_pace, now, devices->port_period, PORT_PART);
    }
    if (tg_has_gpus() && tg_pace_begin(&devices->gpu_pace, now)) {
        tg_read_gpus(&devices->gpus, &devices->readings);
        end_reading(&devices->gpu_pace, now, TG_SECOND, GPU_PART);
    }
}

static void *serve(void *context)
{
    struct tg_devices *devices = context;
    pthread_mutex_lock(&devices->lock);
    while (!devices->is_closed) {
        if (!devices->is_asked) {
            pthread_cond_wait(&devices->changed, &devices->lock);
            continue;
        }
        pthread_mutex_unlock(&devices->lock);
        read_what_is_due(devices);
        pthread_mutex_lock(&devices->lock);
        devices->is_asked = false;
    }
    pthread_mutex_unlock(&devices->lock);
    destroy(devices);
    return NULL;
}

struct tg_devices *tg_devices_open(int ranks_on_node)
{
    struct tg_devices *devices = tg_allocate(1, sizeof *devices);
    devices->has_infiniband = access(TG_INFINIBAND_FOLDER, F_OK) == 0;
    devices->port_period = TG_SECOND * TG_MAX(ranks_on_node / RANKS_PER_SECOND, 1);
    pthread_mutex_init(&devices->lock, NULL);
    pthread_cond_init(&devices->changed, NULL);
    return devices;
}

static void collect_and_ask(struct tg_devices *devices, struct tg_rows_out out)
{
    for (size_t i = 0; out.batch && i < devices->readings.readings.count; i++)
        tg_copy_reading(out.batch, &devices->readings, devices->readings.readings.items[i]);
    devices->readings.readings.count = 0;
    devices->is_asked = (devices->has_infiniband && out.end >= devices->port_pace.due_at) ||
                        (tg_has_gpus() && out.end >= devices->gpu_pace.due_at);
    if (devices->is_asked)
        pthread_cond_signal(&devices->changed);
}

void tg_read_devices(struct tg_devices *devices, struct tg_rows_out out)
{
    pthread_t reader;
    if (!devices->has_reader && (devices->has_infiniband || tg_has_gpus()) &&
        pthread_create(&reader, NULL, serve, devices) == 0) {
        pthread_detach(reader);
        devices->has_reader = true;
    }
    if (!devices->has_reader)
        return;
    pthread_mutex_lock(&devices->lock);
    if (!devices->is_asked)
        collect_and_ask(devices, out);
    pthread_mutex_unlock(&devices->lock);
}

/* The reader may be stuck in a driver, so it is left to free the struct. */
void tg_devices_close(struct tg_devices *devices)
{
    if (!devices->has_reader) {
        destroy(devices);
        return;
    }
    pthread_mutex_lock(&devices->lock);
    devices->is_closed = true;
    pthread_cond_signal(&devices->changed);
    pthread_mutex_unlock(&devices->lock);
}
