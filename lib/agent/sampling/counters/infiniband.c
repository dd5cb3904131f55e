#include "agent/sampling/counters/infiniband.h"

#include <glob.h>
#include <string.h>
#include <unistd.h>

#include "core/files.h"
#include "core/text.h"

enum {
    MAX_PORTS = 16,
};

/* The first is the wait, and the rest are errors. */
static const char *const files[] = {
    "counters/port_xmit_wait",           "counters/symbol_error",
    "counters/link_error_recovery",      "counters/link_downed",
    "counters/port_rcv_errors",          "counters/port_xmit_discards",
    "hw_counters/local_ack_timeout_err", "hw_counters/packet_seq_err",
};

/* The files are not kept open, since a node may have more than the agent can spare descriptors for. */
struct tg_port_counter {
    char *path;
    bool is_error;
    int64_t count; /* It is TG_NONE while it is unknown. */
    char *label;
};

/* The folder is ".../ADAPTER/ports/NUMBER". */
static void open_port(struct tg_infiniband *infiniband, const char *folder)
{
    char state[32];
    tg_read_start_of(tg_path_format("%s/state", folder).text, state, sizeof state);
    if (!strstr(state, "ACTIVE"))
        return;
    infiniband->active_ports++;
    const char *adapter = folder + strlen(TG_INFINIBAND_FOLDER "/");
    for (size_t i = 0; i < TG_COUNT(files); i++) {
        if (access(tg_path_format("%s/%s", folder, files[i]).text, R_OK) != 0)
            continue;
        char *path = tg_format("%s/%s", folder, files[i]);
        char *label = tg_format("%.*s/%s %s", (int)strcspn(adapter, "/"), adapter, basename(folder),
                                basename(files[i]));
        TG_APPEND(infiniband->counters, (struct tg_port_counter){path, i > 0, TG_NONE, label});
    }
}

void tg_infiniband_open(struct tg_infiniband *infiniband)
{
    glob_t ports = {0};
    glob(TG_INFINIBAND_FOLDER "/*/ports/*", 0, NULL, &ports);
    for (size_t i = 0; i < ports.gl_pathc && infiniband->active_ports < MAX_PORTS; i++)
        open_port(infiniband, ports.gl_pathv[i]);
    globfree(&ports);
}

/* A counter may read as text, such as "N/A", and an administrator may reset it. Neither is growth. */
void tg_read_infiniband(struct tg_infiniband *infiniband, struct tg_rows_out out)
{
    for (size_t i = 0; i < infiniband->counters.count; i++) {
        struct tg_port_counter *counter = &infiniband->counters.items[i];
        char text[32];
        int64_t count;
        tg_read_start_of(counter->path, text, sizeof text);
        if (!tg_take_number(&(const char *){text}, INT64_MAX, &count))
            continue;
        if (counter->count != TG_NONE && count > counter->count)
            tg_add_reading(out, counter->is_error ? TG_INFINIBAND_ERRORS : TG_INFINIBAND_WAITS,
                           (struct tg_value){count - counter->count, TG_NONE,
                                             .detail = counter->is_error ? counter->label : NULL});
        counter->count = count;
    }
}

void tg_infiniband_close(struct tg_infiniband *infiniband)
{
    for (size_t i = 0; i < infiniband->counters.count; i++) {
        free(infiniband->counters.items[i].path);
        free(infiniband->counters.items[i].label);
    }
    free(infiniband->counters.items);
}
