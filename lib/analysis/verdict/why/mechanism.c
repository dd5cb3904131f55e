#include "analysis/verdict/why/mechanism.h"

#include <math.h>

/* Below this rate, a rank's extra I/O cannot account for its time in the kernel. */
#define MIN_BYTES_PER_NANOSECOND 0.01
/* Healthy GPUs of one model differ by less than this in their clocks. */
#define CLOCK_SPREAD 0.05

/* The extra time by mechanism. A part is negative where the peers have more. */
struct parts {
    double of[TG_MECHANISM_COUNT];
    double cpu; /* This is the CPU time within `of[TG_COMPUTING]`. */
};

static double stretch_of(struct tg_state_times times)
{
    return times.running > 0 ? 1 + times.runnable / times.running : 1;
}

/* On a shared core more work also waits longer for the core, and that waiting is the work's doing. The peers'
 * stretch says little about work that they lack, so it counts only by the share of the work that they have.
 */
static double stretch_of_extra(struct tg_state_times own, struct tg_state_times peers, double extra_cpu)
{
    double extra_share = own.running > 0 ? fmin(fmax(extra_cpu, 0) / own.running, 1) : 0;
    return pow(stretch_of(own), extra_share) * pow(stretch_of(peers), 1 - extra_share);
}

static struct parts split(struct tg_state_times own, struct tg_state_times peers, double extra_cpu)
{
    double induced = fmax(extra_cpu, 0) * (stretch_of_extra(own, peers, extra_cpu) - 1);
    struct parts parts = {.cpu = extra_cpu};
    parts.of[TG_COMPUTING] = extra_cpu + induced;
    parts.of[TG_CPU_CONTENTION] = own.runnable - peers.runnable - induced;
    parts.of[TG_BLOCKING_CALL] = own.blocked - peers.blocked;
    parts.of[TG_FILE_IO] = own.in_io - peers.in_io;
    return parts;
}

static void move(struct parts *parts, enum tg_mechanism from, enum tg_mechanism to, double time)
{
    time = fmax(fmin(time, parts->of[from]), 0);
    parts->of[from] -= time;
    parts->of[to] += time;
}

/* Returns the extra time that the recording threads wait in OpenMP's library in this state. */
static double extra_in_openmp(const struct tg_side_evidence *own, const struct tg_side_evidence *peers,
                              enum tg_sample_state state)
{
    double own_most = state == TG_RUNNING ? own->threads.running : own->threads.blocked;
    double peers_most = state == TG_RUNNING ? peers->threads.running : peers->threads.blocked;
    return fmin(own->in_openmp[state], own_most) - fmin(peers->in_openmp[state], peers_most);
}

/* A wait for the team is divided as the team's own extra time is. */
static void pass_to_team(struct parts *parts, double waited, const struct tg_side_evidence *own,
                         const struct tg_side_evidence *peers)
{
    double cpu = own->team.running - own->team_in_openmp[TG_RUNNING] -
                 (peers->team.running - peers->team_in_openmp[TG_RUNNING]);
    struct parts team = split(own->team, peers->team, cpu);
    team.of[TG_BLOCKING_CALL] = own->team_in_regions[TG_BLOCKED] - peers->team_in_regions[TG_BLOCKED];
    team.of[TG_FILE_IO] = own->team_in_regions[TG_BLOCKED_IN_IO] - peers->team_in_regions[TG_BLOCKED_IN_IO];
    double all = 0;
    for (int mechanism = 0; mechanism < TG_MECHANISM_COUNT; mechanism++)
        all += fmax(team.of[mechanism], 0);
    for (int mechanism = 0; all > 0 && mechanism < TG_MECHANISM_COUNT; mechanism++)
        parts->of[mechanism] += waited * fmax(team.of[mechanism], 0) / all;
    parts->cpu += fmax(cpu, 0);
}

/* A rank that has started more threads than its peers, and than it has cores for, is late for that reason,
 * whichever of them happens to hold the core. */
static bool crowds_itself(const struct tg_side_evidence *own, const struct tg_side_evidence *peers)
{
    return tg_has_too_many_threads(own->surroundings) &&
           own->surroundings->threads > peers->surroundings->threads &&
           own->threads.runnable + own->team.runnable >= own->threads.running + own->team.running;
}

/* Reading and writing cached files blocks nothing, and shows as CPU time in the kernel. */
static double time_in_cached_io(const struct tg_surroundings *own, const struct tg_surroundings *peers)
{
    double extra_bytes = (double)(own->io_bytes - peers->io_bytes);
    bool moves_more = own->io_bytes > 2 * peers->io_bytes &&
                      extra_bytes >= MIN_BYTES_PER_NANOSECOND * (double)own->system_time;
    return moves_more ? (double)own->system_time : 0;
}

static enum tg_mechanism leading_part(const struct parts *parts, double extra, double error)
{
    enum tg_mechanism leading = TG_NO_MECHANISM;
    for (int mechanism = 0; mechanism < TG_MECHANISM_COUNT; mechanism++)
        leading = parts->of[mechanism] > parts->of[leading] ? (enum tg_mechanism)mechanism : leading;
    bool holds_most = 2 * parts->of[leading] >= extra && 4 * (parts->of[leading] - error) >= extra;
    return holds_most ? leading : TG_NO_MECHANISM;
}

/* Peers that spread the same work over more threads wait for those, or for the cores that those hold. That
 * time is their work, or else a rank with one thread would seem to have more. */
static struct tg_side_evidence with_work_of_team(struct tg_side_evidence peers,
                                                 const struct tg_side_evidence *own)
{
    double left = fmax(peers.team.running - own->team.running, 0);
    double spun = fmin(fmax(-extra_in_openmp(own, &peers, TG_RUNNING), 0), left);
    double slept = fmin(fmax(-extra_in_openmp(own, &peers, TG_BLOCKED), 0), left - spun);
    double crowded = fmin(peers.threads.runnable, left - spun - slept);
    peers.in_openmp[TG_RUNNING] -= spun;
    peers.in_openmp[TG_BLOCKED] -= slept;
    peers.threads.blocked -= slept;
    peers.threads.runnable -= crowded;
    peers.threads.running += slept + crowded;
    return peers;
}

bool tg_is_blocked_by_gil(const struct tg_side_evidence *own, const struct tg_side_evidence *peers)
{
    return 2 * own->awaits_gil > fmax(own->threads.blocked - peers->threads.blocked, 0);
}

void tg_find_mechanism(struct tg_explanation *why, const struct tg_side_evidence *own,
                       const struct tg_side_evidence *measured_peers, double sampled[TG_MECHANISM_COUNT])
{
    const struct tg_side_evidence adjusted = with_work_of_team(*measured_peers, own), *peers = &adjusted;
    double extra = own->compared - peers->compared;
    if (extra <= 0)
        return;
    double spun = extra_in_openmp(own, peers, TG_RUNNING), slept = extra_in_openmp(own, peers, TG_BLOCKED);
    struct parts parts =
        split(own->threads, peers->threads, own->threads.running - peers->threads.running - spun);
    double error = hypot(own->threads.error, peers->threads.error) *
                   stretch_of_extra(own->threads, peers->threads, parts.cpu);
    move(&parts, TG_COMPUTING, TG_BLOCKING_CALL,
         (own->spun_for_locks - peers->spun_for_locks) * stretch_of(own->threads));
    /* A thread that spins for its team competes with that team for the cores. */
    double crowded = fmax(fmin(spun * (stretch_of(own->threads) - 1), parts.of[TG_CPU_CONTENTION]), 0);
    parts.of[TG_CPU_CONTENTION] -= crowded;
    parts.of[TG_BLOCKING_CALL] -= slept;
    if (spun + slept > 0) {
        double waited = spun + crowded + slept;
        pass_to_team(&parts, waited, own, peers);
        why->is_in_openmp = 2 * waited >= extra;
    }
    if (crowds_itself(own, peers)) {
        move(&parts, TG_COMPUTING, TG_CPU_CONTENTION, extra);
        move(&parts, TG_BLOCKING_CALL, TG_CPU_CONTENTION, own->team.runnable);
    }
    /* A thread that shares its core with the GIL's holder is woken in vain, and then waits for the core. */
    if (tg_is_blocked_by_gil(own, peers))
        move(&parts, TG_CPU_CONTENTION, TG_BLOCKING_CALL,
             own->team_holds_gil - peers->team_holds_gil - parts.of[TG_BLOCKING_CALL]);
    /* A collection on another thread blocks this one, through the interpreter's lock. */
    double collecting = own->collecting - peers->collecting;
    move(&parts, TG_COMPUTING, TG_COLLECTING_GARBAGE, collecting);
    move(&parts, TG_BLOCKING_CALL, TG_COLLECTING_GARBAGE, collecting - parts.of[TG_COLLECTING_GARBAGE]);
    move(&parts, TG_COMPUTING, TG_FILE_IO,
         time_in_cached_io(own->surroundings, peers->surroundings) * stretch_of(own->threads));

    for (int mechanism = 0; mechanism < TG_MECHANISM_COUNT; mechanism++)
        why->shares[mechanism] = fmin(fmax(parts.of[mechanism], 0) / extra, 1);
    why->runnable = fmin(own->threads.runnable / own->compared, 1);
    why->mechanism = leading_part(&parts, extra, error);
    for (int mechanism = 0; mechanism < TG_MECHANISM_COUNT; mechanism++)
        sampled[mechanism] = parts.of[mechanism] / stretch_of(own->threads);
    sampled[TG_NO_MECHANISM] = extra / stretch_of(own->threads);
    sampled[TG_COMPUTING] = fmin(parts.cpu, parts.of[TG_COMPUTING]);
    sampled[TG_BLOCKING_CALL] = parts.of[TG_BLOCKING_CALL];
}

void tg_find_gpu_mechanism(struct tg_explanation *why, const struct tg_surroundings *own,
                           const struct tg_surroundings *peers)
{
    bool is_held_back = own->gpu_covered > 0 && 2 * own->gpu_throttled >= own->gpu_covered;
    if (is_held_back && peers->gpu_covered > 0 && own->gpu_clock < (1 - CLOCK_SPREAD) * peers->gpu_clock)
        why->mechanism = TG_GPU_THROTTLED;
}
