#include "report/hang/words.h"

struct tg_ranks_text tg_ranks_text(const struct tg_rank_list *ranks)
{
    struct tg_ranks_text result;
    char list[100];
    snprintf(result.text, sizeof result.text, "rank%s %s", ranks->count == 1 ? "" : "s",
             tg_list_format(list, sizeof list, ranks->items, ranks->count));
    return result;
}

void tg_print_users_text(FILE *out, const char *before, const char *text)
{
    struct tg_bytes storage = {0};
    fprintf(out, "%s%s", before, tg_text_for_terminal(text, &storage));
    free(storage.items);
}

void tg_print_rest(FILE *out, size_t count, const char *what)
{
    if (count > TG_HANG_LINES)
        fprintf(out, "... and %zu more %s, which --json lists\n", count - TG_HANG_LINES, what);
}
