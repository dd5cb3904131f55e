#include "report/folding_note.h"

#include "core/duration.h"

struct tg_folding_note tg_folding_note(const struct tg_folding *folding)
{
    struct tg_folding_note note;
    snprintf(note.text, sizeof note.text,
             "There are too many names to keep apart. Some are added up with * for their numbers, or as "
             "%s; none of those took more than %s on any rank.",
             TG_OTHER_NAMES, tg_duration(folding->most_folded).text);
    return note;
}

void tg_print_folding(FILE *out, const struct tg_folding *folding)
{
    if (folding->folds)
        fprintf(out, "%s\n\n", tg_folding_note(folding).text);
}

void tg_write_folding(struct tg_json *json, const struct tg_folding *folding)
{
    if (folding->folds)
        tg_json_integer(json, "names_folded_up_to_ns", folding->most_folded);
}
