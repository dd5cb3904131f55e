/* Forms a team, and moves data between its processes. team_work.c shares the tasks out. */
#include "work/team.h"

#include <dlfcn.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "core/launcher.h"
#include "core/log.h"
#include "core/map.h"
#include "work/progress.h"
#include "work/team_link.h"

enum {
    MAX_CHOSEN_THREADS = 16 /* each thread takes memory, and login nodes are shared */
};

static _Thread_local struct tg_bytes *held_messages;

/* These are the messages that a process other than the leader has logged outside its tasks. tg_team_agree
 * sends them to the leader. */
static struct tg_bytes unsent_messages;

static void hold_or_print(const char *text, size_t size)
{
    if (held_messages)
        tg_bytes_append(held_messages, text, size);
    else
        tg_progress_interrupt(text, size);
}

struct tg_bytes *tg_team_hold_messages(struct tg_bytes *messages)
{
    struct tg_bytes *before = held_messages;
    held_messages = messages;
    return before;
}

static int choose_threads(int local_processes)
{
    long count = sysconf(_SC_NPROCESSORS_ONLN) / TG_MAX(local_processes, 1);
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        count = TG_MIN(count, CPU_COUNT(&allowed));
    return (int)TG_MAX(TG_MIN(count, MAX_CHOSEN_THREADS), 1);
}

/* A rank's script or program may run this command by itself, on that rank alone. MPI_Init would then wait for
 * ever for the other ranks. */
static bool parent_is_a_rank(void)
{
    static const char *const variables[] = {"OMPI_COMM_WORLD_RANK=", "PMIX_RANK="};
    FILE *environment = fopen(tg_path_format("/proc/%d/environ", getppid()).text, "re");
    if (!environment)
        return false;
    char *entry = NULL;
    bool found = false;
    for (size_t capacity = 0; !found && getdelim(&entry, &capacity, '\0', environment) > 0;)
        for (size_t i = 0; i < TG_COUNT(variables); i++)
            found |= strncmp(entry, variables[i], strlen(variables[i])) == 0;
    free(entry);
    fclose(environment);
    return found;
}

uint64_t tg_team_hash_command(int argc, char *const *argv)
{
    struct tg_path folder = {""};
    uint64_t own =
        getcwd(folder.text, sizeof folder.text) ? tg_hash_bytes(0, folder.text, strlen(folder.text)) : 0;
    for (int i = 0; i < argc; i++)
        own = tg_hash_bytes(own, argv[i], strlen(argv[i]));
    return own;
}

bool tg_team_all_have(const struct tg_team *team, uint64_t value)
{
    uint64_t leaders_value = value;
    struct tg_route broadcast = tg_team_broadcast_route(team);
    tg_transfer(&broadcast, &leaders_value, sizeof leaders_value);
    return tg_team_agree(team, value == leaders_value);
}

struct tg_team tg_team_of_threads(int threads)
{
    return (struct tg_team){threads ? threads : choose_threads(1)};
}

bool tg_team_open(struct tg_team *team, int threads, uint64_t command_hash)
{
    struct tg_launch launch = tg_launch_detect();
    bool is_launched = launch.offers_mpi && launch.world_size > 1 && !parent_is_a_rank();
    *team = (struct tg_team){threads ? threads : choose_threads(is_launched ? launch.local_size : 1)};
    tg_log_set_sink(hold_or_print);
    if (!is_launched)
        return true;
    /* Open MPI's components expect its symbols to be global. */
    void *module = dlopen(tg_path_installed(TG_TEAM_LINK_FILE).text, RTLD_NOW | RTLD_GLOBAL);
    team->link = module ? dlsym(module, TG_TEAM_LINK_SYMBOL) : NULL;
    if (!team->link)
        return tg_fail("cannot share the work over MPI: %s", dlerror());
    int size;
    team->link->start(&team->member, &size);
    team->others = size - 1;
    if (!tg_team_all_have(team, command_hash)) {
        team->link->finish();
        *team = (struct tg_team){team->threads};
    }
    tg_team_hold_messages(tg_team_leads(team) ? NULL : &unsent_messages);
    return true;
}

bool tg_team_close(struct tg_team *team, bool succeeded)
{
    succeeded = tg_team_agree(team, succeeded);
    if (team->link)
        team->link->finish();
    return succeeded;
}

bool tg_team_agree(const struct tg_team *team, bool succeeded)
{
    if (!tg_team_leads(team)) {
        struct tg_route report = {team, 0};
        unsent_messages.count = succeeded ? 0 : unsent_messages.count;
        tg_transfer(&report, &succeeded, sizeof succeeded);
        TG_TRANSFER_ARRAY(&report, unsent_messages);
        unsent_messages.count = 0;
    }
    for (int member = 1; tg_team_leads(team) && member <= team->others; member++) {
        struct tg_route report = {team, member, true};
        struct tg_bytes messages = {0};
        bool has_succeeded = false;
        tg_transfer(&report, &has_succeeded, sizeof has_succeeded);
        TG_TRANSFER_ARRAY(&report, messages);
        if (succeeded && messages.count > 0) {
            tg_log("process %d of %d has failed:", member, team->others + 1);
            tg_progress_interrupt(messages.items, messages.count);
        }
        succeeded &= has_succeeded;
        free(messages.items);
    }
    struct tg_route broadcast = tg_team_broadcast_route(team);
    tg_transfer(&broadcast, &succeeded, sizeof succeeded);
    return succeeded;
}

struct tg_route tg_team_broadcast_route(const struct tg_team *team)
{
    return (struct tg_route){team, tg_team_leads(team) ? TG_EVERY_OTHER : 0, !tg_team_leads(team)};
}

void tg_transfer(const struct tg_route *route, void *data, size_t size)
{
    const struct tg_team *team = route->team;
    if (route->receives)
        team->link->receive(route->peer, data, size);
    else if (route->peer != TG_EVERY_OTHER)
        team->link->send(route->peer, data, size);
    for (int member = 1; route->peer == TG_EVERY_OTHER && member <= team->others; member++)
        team->link->send(member, data, size);
}

void *tg_transfer_array(const struct tg_route *route, void *items, size_t *count, size_t *capacity,
                        size_t item_size)
{
    tg_transfer(route, count, sizeof *count);
    if (route->receives) {
        items = *count ? tg_allocate(*count, item_size) : NULL;
        *capacity = *count;
    }
    tg_transfer(route, items, *count * item_size);
    return items;
}
