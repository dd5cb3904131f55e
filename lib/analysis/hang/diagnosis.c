#include "analysis/hang/diagnosis.h"

#include "core/clock.h"

int64_t tg_hang_threshold(const struct tg_rank_state *state)
{
    return state->head.hang_timeout ? TG_MIN(state->head.hang_timeout, TG_SECOND) : TG_SECOND;
}

bool tg_sees_all(const struct tg_snapshot *snapshot)
{
    for (int rank = 0; rank < snapshot->world_size; rank++) {
        const struct tg_rank_state *state = snapshot->states[rank];
        if (!state || state->unseen.threads > 0 || state->unseen.communicators > 0)
            return false;
    }
    return true;
}

void tg_blockage_free(struct tg_blockage *blockage)
{
    free(blockage->waiting.items);
    free(blockage->missing.items);
    free(blockage->frozen.items);
    free(blockage->gone.items);
}

void tg_diagnosis_free(struct tg_diagnosis *diagnosis)
{
    for (size_t i = 0; i < diagnosis->communicators.count; i++) {
        struct tg_hung_comm *comm = diagnosis->communicators.items[i];
        for (size_t k = 0; k < comm->variants.count; k++)
            free(comm->variants.items[k].ranks.items);
        free(comm->variants.items);
        free(comm->members.items);
        free(comm->states.items);
        free(comm);
    }
    for (size_t i = 0; i < diagnosis->blockages.count; i++)
        tg_blockage_free(&diagnosis->blockages.items[i]);
    for (size_t i = 0; i < diagnosis->cycles.count; i++)
        free(diagnosis->cycles.items[i].items);
    free(diagnosis->communicators.items);
    free(diagnosis->blockages.items);
    free(diagnosis->cycles.items);
    free(diagnosis->culprits.items);
    free(diagnosis->in_passing_waits.items);
    free(diagnosis->undecided.items);
    free(diagnosis->is_waiting);
    free(diagnosis->is_missing);
    free(diagnosis->freezes);
    free(diagnosis->doubts);
}
