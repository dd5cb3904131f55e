/* The processes of a crew. crew_work.c shares tasks out among them and their threads. */
#include "core/crew.h"

#include <dlfcn.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "core/crew_link.h"
#include "core/launcher.h"
#include "core/log.h"
#include "core/map.h"
#include "core/progress.h"

enum {
    MOST_CHOSEN_THREADS = 16 /* each takes memory, and login nodes are shared */
};

static _Thread_local struct tg_bytes *held;

/* Of a process that does not lead, outside its tasks. */
static struct tg_bytes unprinted;

static void hold_or_print(const char *text, size_t size)
{
    if (held)
        tg_bytes_append(held, text, size);
    else
        tg_progress_interrupt(text, size);
}

struct tg_bytes *tg_crew_hold_messages(struct tg_bytes *messages)
{
    struct tg_bytes *before = held;
    held = messages;
    return before;
}

static int choose_threads(int local_processes)
{
    long count = sysconf(_SC_NPROCESSORS_ONLN) / TG_MAX(local_processes, 1);
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        count = TG_MIN(count, CPU_COUNT(&allowed));
    return (int)TG_MAX(TG_MIN(count, MOST_CHOSEN_THREADS), 1);
}

/* A rank's script or program may run us too, on that rank alone, and then MPI_Init would wait for ever. */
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

uint64_t tg_crew_purpose(int argc, char *const *argv)
{
    struct tg_path folder = {""};
    uint64_t own =
        getcwd(folder.text, sizeof folder.text) ? tg_hash_bytes(0, folder.text, strlen(folder.text)) : 0;
    for (int i = 0; i < argc; i++)
        own = tg_hash_bytes(own, argv[i], strlen(argv[i]));
    return own;
}

bool tg_crew_all_have(const struct tg_crew *crew, uint64_t value)
{
    uint64_t leaders = value;
    struct tg_route announcement = tg_crew_announcement(crew);
    tg_transfer(&announcement, &leaders, sizeof leaders);
    return tg_crew_agree(crew, value == leaders);
}

bool tg_crew_join(struct tg_crew *crew, int threads, uint64_t purpose)
{
    struct tg_launch launch = tg_launch_detect();
    bool is_launched = launch.offers_mpi && launch.world_size > 1 && !parent_is_a_rank();
    *crew = (struct tg_crew){threads ? threads : choose_threads(is_launched ? launch.local_size : 1)};
    tg_log_set_sink(hold_or_print);
    if (!is_launched)
        return true;
    /* Open MPI's components expect its symbols to be global. */
    void *module = dlopen(tg_path_installed(TG_CREW_LINK_FILE).text, RTLD_NOW | RTLD_GLOBAL);
    crew->link = module ? dlsym(module, TG_CREW_LINK_SYMBOL) : NULL;
    if (!crew->link)
        return tg_fail("cannot share the work over MPI: %s", dlerror());
    int size;
    crew->link->join(&crew->member, &size);
    crew->others = size - 1;
    if (!tg_crew_all_have(crew, purpose)) {
        crew->link->leave();
        *crew = (struct tg_crew){crew->threads};
    }
    tg_crew_hold_messages(tg_crew_leads(crew) ? NULL : &unprinted);
    return true;
}

bool tg_crew_leave(struct tg_crew *crew, bool succeeded)
{
    succeeded = tg_crew_agree(crew, succeeded);
    if (crew->link)
        crew->link->leave();
    return succeeded;
}

bool tg_crew_agree(const struct tg_crew *crew, bool succeeded)
{
    if (!tg_crew_leads(crew)) {
        struct tg_route report = {crew, 0};
        unprinted.count = succeeded ? 0 : unprinted.count;
        tg_transfer(&report, &succeeded, sizeof succeeded);
        TG_TRANSFER_ARRAY(&report, unprinted);
        unprinted.count = 0;
    }
    for (int member = 1; tg_crew_leads(crew) && member <= crew->others; member++) {
        struct tg_route report = {crew, member, true};
        struct tg_bytes messages = {0};
        bool has_succeeded = false;
        tg_transfer(&report, &has_succeeded, sizeof has_succeeded);
        TG_TRANSFER_ARRAY(&report, messages);
        if (succeeded && messages.count > 0) {
            tg_log("process %d of %d has failed:", member, crew->others + 1);
            tg_progress_interrupt(messages.items, messages.count);
        }
        succeeded &= has_succeeded;
        free(messages.items);
    }
    struct tg_route announcement = tg_crew_announcement(crew);
    tg_transfer(&announcement, &succeeded, sizeof succeeded);
    return succeeded;
}

struct tg_route tg_crew_announcement(const struct tg_crew *crew)
{
    return (struct tg_route){crew, tg_crew_leads(crew) ? TG_EVERY_OTHER : 0, !tg_crew_leads(crew)};
}

void tg_transfer(const struct tg_route *route, void *data, size_t size)
{
    const struct tg_crew *crew = route->crew;
    if (route->receives)
        crew->link->receive(route->peer, data, size);
    else if (route->peer != TG_EVERY_OTHER)
        crew->link->send(route->peer, data, size);
    for (int member = 1; route->peer == TG_EVERY_OTHER && member <= crew->others; member++)
        crew->link->send(member, data, size);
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
