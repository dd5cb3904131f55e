#include "analysis/verdict/statistics.h"

static int by_value(const void *left, const void *right)
{
    const struct tg_sample *a = left, *b = right;
    return a->value != b->value ? TG_COMPARE(a->value, b->value) : TG_COMPARE(a->weight, b->weight);
}

double tg_quantile(struct tg_samples *samples, double share)
{
    TG_SORT(*samples, by_value);
    double all = 0, passed = 0;
    for (size_t i = 0; i < samples->count; i++)
        all += samples->items[i].weight;
    for (size_t i = 0; i < samples->count; i++) {
        passed += samples->items[i].weight;
        if (passed >= share * all)
            return samples->items[i].value;
    }
    return 0;
}
