#include "runtime/control/rendezvous.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/file_system.h"
#include "core/log.h"

#define OUTCOME "outcome"
#define NODES_FOLDER "/dev/shm"

/* A rank that has ended waits this long, since in a short job others may not even have started. */
#define TIMEOUT_AT_THE_END (3 * TG_SECOND)

enum place {
    ON_NODE,
    BESIDE_OUTPUT,
    PLACE_COUNT,
};

static struct tg_path folder_in(const char *parent, uint64_t job)
{
    return tg_path_format("%s/.tracegather-rendezvous-%u-%016" PRIx64, parent, geteuid(), job);
}

static struct tg_path folder_of(const struct tg_control *control, enum place place)
{
    const struct tg_path *outputs = &control->setup.rendezvous_folder;
    if (place == BESIDE_OUTPUT && !outputs->text[0])
        return *outputs;
    return folder_in(place == ON_NODE ? NODES_FOLDER : outputs->text, control->launch.job);
}

static const char *prefix_of(enum tg_attendee attendee)
{
    return attendee == TG_MPI_PROGRAM_OF_RANK ? "mpi-" : "";
}

static struct tg_path entry_of(const struct tg_control *control, enum tg_attendee attendee)
{
    return tg_path_format("%s%d", prefix_of(attendee), control->launch.rank);
}

/* Returns the open folder, or -1. */
static int enter(const struct tg_control *control, enum place place, enum tg_attendee attendee)
{
    struct tg_path path = folder_of(control, place);
    int folder = path.text[0] ? tg_make_own_folder(path.text) : -1;
    int entry =
        openat(folder, entry_of(control, attendee).text, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (entry >= 0)
        close(entry);
    return folder;
}

void tg_rendezvous_enter(const struct tg_control *control, enum tg_attendee attendee)
{
    for (enum place place = 0; place < PLACE_COUNT; place++) {
        int folder = enter(control, place, attendee);
        if (folder >= 0)
            close(folder);
    }
}

static int count_ranks(int folder, enum tg_attendee attendee, int enough)
{
    const char *prefix = prefix_of(attendee);
    /* Opening the folder anew makes NFS ask its server. */
    int file = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC), count = 0;
    DIR *entries = file < 0 ? NULL : fdopendir(file);
    for (struct dirent *entry; entries && count < enough && (entry = readdir(entries));)
        if (strncmp(entry->d_name, prefix, strlen(prefix)) == 0 &&
            isdigit((unsigned char)entry->d_name[strlen(prefix)]))
            count++;
    if (entries)
        closedir(entries);
    else if (file >= 0)
        close(file);
    return count;
}

static enum tg_rendezvous_state read_outcome(int folder)
{
    char digit;
    bool is_stored = readlinkat(folder, OUTCOME, &digit, 1) == 1 &&
                     digit >= '0' + TG_RENDEZVOUS_ALL_PRESENT && digit <= '0' + TG_RENDEZVOUS_SOME_ABSENT;
    return is_stored ? (enum tg_rendezvous_state)(digit - '0') : TG_RENDEZVOUS_PENDING;
}

struct conclusion {
    enum tg_rendezvous_state outcome;
    bool is_own; /* No other rank had reached one. */
};

/* Stores the outcome in the places from `first` to `last`, unless another rank has come first. */
static struct conclusion conclude(const int *folders, enum place first, enum place last,
                                  enum tg_rendezvous_state outcome)
{
    struct conclusion conclusion = {outcome, true};
    for (enum place place = first; place <= last; place++) {
        char digit[] = {(char)('0' + conclusion.outcome), '\0'};
        if (symlinkat(digit, folders[place], OUTCOME) == 0 || errno != EEXIST)
            continue;
        enum tg_rendezvous_state stored = read_outcome(folders[place]);
        conclusion = (struct conclusion){stored == TG_RENDEZVOUS_PENDING ? outcome : stored, false};
    }
    return conclusion;
}

/* Nodes that share no folder cannot see each other's ranks, and only the gather can carry their packets. */
static bool is_cut_off_from_other_nodes(const struct tg_control *control, int on_node, int beside_output)
{
    int local_size = TG_MAX(control->launch.local_size, 1);
    return local_size < control->launch.world_size && TG_MAX(on_node, beside_output) >= local_size &&
           beside_output <= local_size && !tg_launch_has_several_programs() &&
           tg_file_system_of(control->setup.rendezvous_folder.text) == TG_LOCAL_FILE_SYSTEM;
}

static struct conclusion look(const struct tg_control *control, const int *folders, enum tg_attendee attendee,
                              bool is_late)
{
    /* Ranks enter on their node first. So if all are beside the output, all that share the node are there. */
    int size = control->launch.world_size;
    int beside_output = count_ranks(folders[BESIDE_OUTPUT], attendee, size),
        on_node = count_ranks(folders[ON_NODE], attendee, size);
    /* Between the two counts, a rank that found all on its node may have concluded there and left. */
    if (beside_output == size && on_node < size && read_outcome(folders[ON_NODE]) != TG_RENDEZVOUS_PENDING)
        beside_output = count_ranks(folders[BESIDE_OUTPUT], attendee, size);
    bool objects = attendee == TG_RELUCTANT_RANK;
    enum tg_rendezvous_state wish = objects ? TG_RENDEZVOUS_SOME_ABSENT : TG_RENDEZVOUS_ALL_PRESENT;
    if (on_node == size)
        return conclude(folders, ON_NODE, ON_NODE, wish);
    if (beside_output == size)
        return conclude(folders, BESIDE_OUTPUT, BESIDE_OUTPUT, wish);
    if ((is_late || !objects) && is_cut_off_from_other_nodes(control, on_node, beside_output))
        return conclude(folders, ON_NODE, BESIDE_OUTPUT, TG_RENDEZVOUS_ASSUMED);
    if (is_late)
        return conclude(folders, ON_NODE, BESIDE_OUTPUT, TG_RENDEZVOUS_SOME_ABSENT);
    enum tg_rendezvous_state stored = read_outcome(folders[BESIDE_OUTPUT]);
    return (struct conclusion){stored != TG_RENDEZVOUS_PENDING ? stored : read_outcome(folders[ON_NODE]),
                               false};
}

void tg_rendezvous_explain_absence(const struct tg_control *control)
{
    if (control->program.profiler)
        tg_log("other ranks did not start a profile, so there is no gather; start it on every rank, and "
               "choose with ranks=");
    else
        tg_log(
            "other ranks were not started by 'tracegather run', or have lost its LD_PRELOAD, so there is no "
            "gather and the trace lacks their events; start every rank with it, and choose with --ranks");
}

bool tg_rendezvous_hold(struct tg_control *control, int64_t timeout, enum tg_attendee attendee)
{
    int folders[PLACE_COUNT];
    for (enum place place = 0; place < PLACE_COUNT; place++)
        folders[place] = enter(control, place, attendee);
    int64_t deadline = tg_now() + timeout;
    struct conclusion conclusion;
    /* Every look lists every rank, so looks soon become rare. */
    for (int64_t pause = TG_MAX(2 * TG_MILLISECOND, control->launch.world_size * (TG_MILLISECOND / 2));;
         pause += pause < 100 * TG_MILLISECOND ? pause : 0) {
        if (!tg_job_is_running(&control->states))
            deadline = TG_MIN(deadline, tg_now() + TIMEOUT_AT_THE_END);
        conclusion = look(control, folders, attendee, tg_now() >= deadline);
        if (conclusion.outcome != TG_RENDEZVOUS_PENDING)
            break;
        tg_sleep(pause);
    }
    for (enum place place = 0; place < PLACE_COUNT; place++)
        if (folders[place] >= 0)
            close(folders[place]);
    tg_states_settle_rendezvous(&control->states, conclusion.outcome);
    return conclusion.is_own && conclusion.outcome == TG_RENDEZVOUS_SOME_ABSENT;
}

bool tg_rendezvous_is_deserted(const struct tg_control *control)
{
    bool is_deserted = control->states.rendezvous == TG_RENDEZVOUS_ALL_PRESENT;
    for (enum place place = 0; is_deserted && place < PLACE_COUNT; place++) {
        int folder = open(folder_of(control, place).text, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        is_deserted =
            count_ranks(folder, TG_TRACED_RANK, control->launch.world_size) < control->launch.world_size;
        if (folder >= 0)
            close(folder);
    }
    return is_deserted;
}

void tg_rendezvous_leave(const struct tg_control *control)
{
    /* Ranks leave their node last, so that one which is beside the output is always on its node too. */
    for (int place = PLACE_COUNT - 1; place >= 0; place--) {
        struct tg_path path = folder_of(control, (enum place)place);
        int folder = open(path.text, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (folder < 0)
            continue;
        bool had_entered = unlinkat(folder, entry_of(control, TG_TRACED_RANK).text, 0) == 0;
        had_entered |= unlinkat(folder, entry_of(control, TG_MPI_PROGRAM_OF_RANK).text, 0) == 0;
        if (had_entered && count_ranks(folder, TG_TRACED_RANK, 1) == 0 &&
            count_ranks(folder, TG_MPI_PROGRAM_OF_RANK, 1) == 0) {
            unlinkat(folder, OUTCOME, 0);
            rmdir(path.text);
        }
        close(folder);
    }
}

void tg_rendezvous_remove(const char *trace, uint64_t job)
{
    tg_remove_folder(folder_in(NODES_FOLDER, job).text);
    tg_remove_folder(folder_in(tg_path_folder(trace).text, job).text);
}
