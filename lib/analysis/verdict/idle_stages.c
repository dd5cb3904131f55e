#include "analysis/verdict/idle_stages.h"

#include "core/text.h"

/* A delay is measured against peers, and lacks the last batch, so it equals the later work only roughly. */
#define TOLERANCE 0.25

/* A stage is the ranks that share collectives, and a server numbers its ranks stage by stage. Messages that
 * could not be matched may join any stages. */
static int64_t work_of_later_stages(const struct tg_activity_table *table, const struct tg_rank_totals *own,
                                    bool with_transfers)
{
    int64_t *by_stage = tg_allocate((size_t)table->trace->world_size, sizeof *by_stage), all = 0;
    for (const struct tg_rank_totals *rank = table->ranks; rank < table->ranks + table->trace->world_size;
         rank++)
        if ((rank->component == own->component || table->peerless_endpoints > 0) &&
            rank->lowest_partner > own->lowest_partner)
            by_stage[rank->lowest_partner] =
                TG_MAX(by_stage[rank->lowest_partner],
                       rank->busy[TG_GPU_WORK] + (with_transfers ? rank->time[TG_TRANSFER] : 0));
    for (int stage = 0; stage < table->trace->world_size; stage++)
        all += by_stage[stage];
    free(by_stage);
    return all;
}

char *tg_describe_idle_stages(const struct tg_verdict *verdict, const struct tg_activity_table *table)
{
    for (size_t i = 0; !table->sums && i < verdict->findings.count; i++) {
        const struct tg_finding *finding = &verdict->findings.items[i];
        if (finding->ranks.count == 0 || finding->share_count == 0 ||
            tg_class_of(finding->shares[0].activity) != TG_HOST_WORK ||
            table->ranks[finding->ranks.items[0]].device == TG_NONE)
            continue;
        /* What passes for a transfer may be a wait, so the later stages take between these two times. */
        const struct tg_rank_totals *own = &table->ranks[finding->ranks.items[0]];
        double least = (double)work_of_later_stages(table, own, false),
               most = (double)work_of_later_stages(table, own, true);
        if (least > 0 && (double)finding->total >= (1 - TOLERANCE) * least &&
            (double)finding->total <= (1 + TOLERANCE) * most)
            return tg_format(
                "the host of rank %d holds up its pipeline for about as long as the later stages work, so it "
                "may only be waiting for them, through a scheduler that was not recorded; compare the "
                "stages with 'tracegather summary', or record under a load that keeps all of them busy",
                finding->ranks.items[0]);
    }
    return NULL;
}
