#include "analysis/verdict/candidates.h"

void tg_candidate_free(struct tg_candidate *candidate)
{
    free(candidate->ranks.items);
    free(candidate->extra.items);
    free(candidate->removed.items);
    free(candidate->balanced.items);
}
