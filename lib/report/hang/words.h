/* Pieces of text that the output of `hang` and `trigger` is made of. */
#ifndef TG_REPORT_HANG_WORDS_H
#define TG_REPORT_HANG_WORDS_H

#include <stdio.h>

#include "analysis/hang/diagnosis.h"

enum {
    TG_HANG_LINES = 8 /* The limit applies to each kind of line. */
};

/* This holds a text such as "rank 2" or "ranks 0-1,3". */
struct tg_ranks_text {
    char text[128];
};

struct tg_ranks_text tg_ranks_text(const struct tg_rank_list *ranks);

/* Names from the program may hold control characters, which must not reach the terminal. */
void tg_print_users_text(FILE *out, const char *before, const char *text);

/* Says how many of `count` things were beyond the limit, if any were. */
void tg_print_rest(FILE *out, size_t count, const char *what);

#endif
