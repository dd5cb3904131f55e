#include "analysis/verdict/statistics.h"

static int by_value(const void *left, const void *right)
{
    const struct tg_weighted *a = left, *b = right;
    return a->value != b->value ? TG_COMPARE(a->value, b->value) : TG_COMPARE(a->weight, b->weight);
}

double tg_quantile(struct tg_weighted_values *values, double share)
{
    TG_SORT(*values, by_value);
    double all = 0, passed = 0;
    for (size_t i = 0; i < values->count; i++)
        all += values->items[i].weight;
    for (size_t i = 0; i < values->count; i++) {
        passed += values->items[i].weight;
        if (passed >= share * all)
            return values->items[i].value;
    }
    return 0;
}
