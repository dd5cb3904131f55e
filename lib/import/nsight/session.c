#include "import/nsight/session.h"

#include <string.h>

#include "core/text.h"
#include "import/json/numbers.h"
#include "import/text.h"
#include "store/schema.h"

static int64_t as_time(int64_t value)
{
    return value > -TG_MAX_TIME && value < TG_MAX_TIME ? value : 0;
}

static void read_clock(struct tg_database *database, struct tg_nsight_session *session)
{
    bool is_time_of_day = false;
    sqlite3_stmt *query = tg_database_select(database, "META_DATA_EXPORT", "| name value", "");
    while (tg_database_next(database, query)) {
        if (strcmp(tg_column_text(query, 0), "EXPORT_CONFIG_TIME_SHIFT") == 0)
            session->shift = as_time(sqlite3_column_int64(query, 1));
        if (strcmp(tg_column_text(query, 0), "EXPORT_PARAM_TIME_NORMALIZE") == 0)
            is_time_of_day = strcmp(tg_column_text(query, 1), "true") == 0;
    }
    session->base = session->shift;
    query = tg_database_select(database, "TARGET_INFO_SESSION_START_TIME", "| utcEpochNs", "LIMIT 1");
    while (tg_database_next(database, query))
        if (!is_time_of_day)
            session->base = as_time(session->shift + as_time(sqlite3_column_int64(query, 0)));
    query = tg_database_select(database, "ANALYSIS_DETAILS", "| startTime duration", "LIMIT 1");
    while (tg_database_next(database, query)) {
        session->system_start = as_time(sqlite3_column_int64(query, 0)) - session->shift;
        session->length = as_time(sqlite3_column_int64(query, 1));
    }
}

/* The environment has a semicolon before each NAME=VALUE. Nothing else of it is kept: it may hold secrets. */
static int64_t variable(const struct tg_bytes *environment, const char *name)
{
    size_t length = strlen(name);
    int64_t number = TG_NONE;
    for (const char *at = environment->items; number == TG_NONE && (at = strchr(at, ';'));) {
        if (strncmp(++at, name, length) != 0 || at[length] != '=')
            continue;
        at += length + 1 + (at[length + 1] == '"');
        tg_take_number(&at, TG_MAX_RANKS - 1, &number);
    }
    return number;
}

static void read_ranks(const struct tg_bytes *environment, struct tg_nsight_session *session)
{
    static const char *const launchers[][2] = {
        {"RANK", "WORLD_SIZE"}, {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"}, {"PMI_RANK", "PMI_SIZE"}};
    static const char *const nodes[] = {"NODE_RANK", "GROUP_RANK"};
    session->by_launcher = session->by_slurm = (struct tg_launched_rank){TG_NONE, TG_NONE};
    for (size_t i = 0; i < TG_COUNT(launchers) && session->by_launcher.rank == TG_NONE; i++)
        session->by_launcher = (struct tg_launched_rank){variable(environment, launchers[i][0]),
                                                         variable(environment, launchers[i][1])};
    /* A batch script has no step, and all of Ray's workers on a node inherit the one task that started Ray.
     */
    if (variable(environment, "SLURM_STEP_NUM_TASKS") != TG_NONE &&
        !strstr(environment->items, ";RAY_RAYLET_PID="))
        session->by_slurm = (struct tg_launched_rank){variable(environment, "SLURM_PROCID"),
                                                      variable(environment, "SLURM_STEP_NUM_TASKS")};
    session->node = TG_NONE;
    for (size_t i = 0; i < TG_COUNT(nodes) && session->node == TG_NONE; i++)
        session->node = variable(environment, nodes[i]);
    if (session->node == TG_NONE)
        session->node = session->by_launcher.rank != TG_NONE ? session->by_launcher.rank
                                                             : variable(environment, "SLURM_PROCID");
}

static void add_variables(struct tg_bytes *environment, const char *text)
{
    tg_bytes_append(environment, ";", 1);
    tg_bytes_append(environment, text, strlen(text));
}

struct tg_nsight_session tg_nsight_read_session(struct tg_database *database)
{
    struct tg_nsight_session session = {0};
    read_clock(database, &session);
    struct tg_bytes environment = {0};
    sqlite3_stmt *query = tg_database_select(database, "META_DATA_CAPTURE", "| name value", "");
    while (tg_database_next(database, query))
        if (tg_starts_with(tg_column_text(query, 0), "PROCESS_0:ENVIRONMENT_VARIABLE"))
            add_variables(&environment, tg_column_text(query, 1));
    query = tg_database_select(database, "TARGET_INFO_SYSTEM_ENV", "| name value", "");
    while (tg_database_next(database, query)) {
        if (strcmp(tg_column_text(query, 0), "Hostname") == 0)
            tg_copy_text(session.host, sizeof session.host, tg_column_text(query, 1));
        if (strcmp(tg_column_text(query, 0), "DeviceEnvironment") == 0)
            add_variables(&environment, tg_column_text(query, 1));
    }
    tg_bytes_append(&environment, "", 1);
    read_ranks(&environment, &session);
    free(environment.items);
    return session;
}
