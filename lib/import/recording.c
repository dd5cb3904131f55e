#include "import/recording.h"

const char *tg_loss_reason(enum tg_loss loss)
{
    static const char *const reasons[] = {
        [TG_LOSS_NO_TIME] = "the time was zero, missing or impossible",
        [TG_LOSS_BACKWARDS] = "the duration was negative",
        [TG_LOSS_NO_BEGIN] = "an end had no begin",
        [TG_LOSS_PHASE] = "the phase is not one that is imported",
    };
    return reasons[loss];
}

void tg_recordings_free(struct tg_recording_list *recordings)
{
    for (size_t i = 0; i < recordings->count; i++) {
        struct tg_recording *recording = &recordings->items[i];
        for (size_t k = 0; k < recording->groups.count; k++)
            free(recording->groups.items[k].ranges.items);
        free(recording->groups.items);
        free(recording->devices.items);
        free(recording->packets.items);
        free(recording->held.items);
        free(recording->operations.items);
        free(recording->clock.items);
    }
    free(recordings->items);
}
