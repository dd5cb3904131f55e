#include "runtime/control/delivery_plan.h"

/* A rank has one MPI_Init, and any library of the program may call it at any time. So the proxy takes it from
 * a running program only at the user's word, and never from one that links MPI. */
static enum tg_mpi_mode choose_mode(const struct tg_delivery_facts *facts)
{
    return facts->mode == TG_MPI_AGENT && facts->links_mpi ? TG_MPI_AUTO : facts->mode;
}

static enum tg_delivery_route choose_route(const struct tg_delivery_facts *facts, enum tg_mpi_mode mode)
{
    if (facts->defers)
        return TG_ROUTE_NONE;
    if (facts->launch.world_size == 1)
        return TG_ROUTE_DIRECT;
    if (facts->rendezvous == TG_RENDEZVOUS_SOME_ABSENT)
        return TG_ROUTE_NONE;

    /* A rank with no folder has no packets, but the others' proxies wait for it. Its processes share nothing
     * that would show whether the program has used MPI, so only the user's word counts. */
    bool owes_a_proxy = !facts->has_folder && facts->launch.offers_mpi && mode == TG_MPI_AGENT;
    if (owes_a_proxy && facts->job == TG_JOB_SUCCEEDED)
        return TG_ROUTE_LATE_PROXY;

    /* A Python program may go long without an MPI call, and has usually asked for threads already. */
    if (facts->mpi_owner == TG_MPI_OF_PROGRAM)
        return facts->has_profile && facts->allows_threads ? TG_ROUTE_PROGRAM_THREAD : TG_ROUTE_PROGRAM_CALLS;
    if (facts->proxy_was_started)
        return TG_ROUTE_PROXY;
    if (!facts->has_folder || !facts->launch.offers_mpi)
        return TG_ROUTE_NONE;
    if (mode == TG_MPI_AGENT)
        return TG_ROUTE_PROXY;
    /* No collective follows a failure: the other ranks may never come, and the job must end. */
    return mode == TG_MPI_AUTO && facts->job != TG_JOB_FAILED ? TG_ROUTE_LATE_PROXY : TG_ROUTE_NONE;
}

/* A job that a gather will soon serve puts no load on the shared file system. */
static bool relays(const struct tg_delivery_facts *facts, enum tg_delivery_route route)
{
    if (facts->defers || facts->launch.world_size == 1 || !facts->has_folder ||
        facts->gather != TG_GATHER_NOT_STARTED)
        return false;
    if (!facts->launch.offers_mpi || facts->rendezvous == TG_RENDEZVOUS_SOME_ABSENT)
        return true;
    bool is_awaited = facts->has_profile || (facts->is_monitored && facts->mode != TG_MPI_PROGRAM);
    return is_awaited && !(route == TG_ROUTE_PROXY && facts->job == TG_JOB_RUNNING);
}

static enum tg_fallback choose_fallback(const struct tg_delivery_facts *facts)
{
    if (facts->agent_is_gone)
        return TG_FALLBACK_SPOOL;
    if (facts->defers || facts->has_failed)
        return TG_FALLBACK_LEAVE_PART;
    /* Frameworks end their ranks in many ways that look like failures, after the profile is complete. */
    if (facts->has_profile || facts->is_nested)
        return TG_FALLBACK_MERGE_AT_EXIT;
    if (facts->job != TG_JOB_SUCCEEDED)
        return TG_FALLBACK_LEAVE_PART;

    /* The parts folder tells the other ranks' proxies to stop waiting, and a merge would remove it. */
    bool gather_was_due = facts->gather != TG_GATHER_NOT_STARTED || facts->proxy_was_started;
    bool others_may_wait = gather_was_due && facts->rendezvous != TG_RENDEZVOUS_SOME_ABSENT &&
                           !tg_gather_has_ended(facts->gather);
    return others_may_wait ? TG_FALLBACK_MERGE_IF_LAST : TG_FALLBACK_MERGE_AT_EXIT;
}

struct tg_delivery_plan tg_delivery_decide(const struct tg_delivery_facts *facts)
{
    enum tg_mpi_mode mode = choose_mode(facts);
    enum tg_delivery_route route = choose_route(facts, mode);
    bool has_peers = facts->launch.world_size > 1;
    bool ends_in_finalize = mode == TG_MPI_PROGRAM || (mode == TG_MPI_AUTO && facts->links_mpi && has_peers);
    return (struct tg_delivery_plan){
        .route = route,
        .relays = relays(facts, route),
        .fallback = choose_fallback(facts),
        .mode = mode,
        .mode_is_fixed = facts->mpi_owner != TG_MPI_UNCLAIMED || mode == TG_MPI_AGENT,
        .can_gather = facts->launch.offers_mpi && has_peers && !facts->defers,
        .run_stays = !ends_in_finalize || facts->kills_strays,
        .program_starts_gather = has_peers,
        /* Python starts MPI by an import, which may follow the profile's start but hardly its first step. */
        .proxy_awaits_first_step = facts->has_profile && !facts->run_chose_proxy,
    };
}
