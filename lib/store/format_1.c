#include "store/format_1.h"

#include <string.h>

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* Replaces an allocated text by the value of a setting, if there is a line for it. */
static void take_setting(const char **text, const char *line, const char *name_and_sign)
{
    while (!starts_with(line, name_and_sign)) {
        line = strchr(line, '\n');
        if (!line)
            return;
        line++;
    }
    const char *value = line + strlen(name_and_sign);
    size_t length = strcspn(value, "\n");
    free((char *)*text);
    *text = memcpy(tg_allocate(length + 1, 1), value, length);
}

void tg_format_1_complete_header(struct tg_trace_header *header)
{
    header->imported = starts_with(header->settings, "imported=yes");
    take_setting(&header->step_range, header->settings, "step-range=");
    take_setting(&header->spool_folder, header->settings, "spooled-in=");
}

void tg_format_1_complete_drops(struct tg_drop_note *drops, size_t count)
{
    for (struct tg_drop_note *drop = drops; drop < drops + count; drop++) {
        if (strncmp(drop->reason, "an input was cut short", sizeof drop->reason) == 0)
            drop->kind = TG_DROPPED_END_OF_INPUT;
        else if (strncmp(drop->reason, TG_CLOCKS_REPLACED, sizeof drop->reason) == 0)
            drop->kind = TG_DROPPED_CLOCK_SAMPLES;
    }
}
