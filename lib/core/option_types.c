#include "core/option_types.h"

#include <ctype.h>
#include <signal.h>
#include <string.h>
#include <strings.h>

#include "core/clock.h"
#include "core/schedule.h"
#include "core/text.h"

enum {
    MAX_SECONDS = 1000000000
};

static bool parse_text(const char *text, struct tg_option_field field)
{
    return *text && tg_copy_text(field.value, field.size, text);
}

static bool parse_list(const char *text, struct tg_option_field field)
{
    return tg_list_is_valid(text) && parse_text(text, field);
}

static bool parse_interval(const char *text, struct tg_option_field field)
{
    return tg_parse_interval(text, TG_STEP_LIMIT, field.value);
}

static bool parse_count(const char *text, struct tg_option_field field)
{
    return tg_parse_number(text, TG_STEP_LIMIT, field.value);
}

static bool parse_positive(const char *text, struct tg_option_field field)
{
    return parse_count(text, field) && *(int64_t *)field.value > 0;
}

static bool parse_sample_rate(const char *text, struct tg_option_field field)
{
    return tg_parse_number(text, 1000, field.value) && *(int64_t *)field.value > 0;
}

static bool parse_ppm(const char *text, struct tg_option_field field)
{
    return tg_parse_number(text, 100000, field.value);
}

static int index_among(const char *words, const char *word, size_t length)
{
    for (int index = 0; *words; index++) {
        size_t candidate = strcspn(words, "|,");
        if (candidate == length && strncmp(words, word, length) == 0)
            return index;
        words += candidate;
        if (*words)
            words++;
    }
    return -1;
}

static bool parse_choice(const char *text, struct tg_option_field field)
{
    *(int64_t *)field.value = index_among(field.words, text, strlen(text));
    return *(int64_t *)field.value >= 0;
}

static bool parse_set(const char *text, struct tg_option_field field)
{
    do {
        size_t length = strcspn(text, ",");
        int index = index_among(field.words, text, length);
        if (index < 0)
            return false;
        *(int64_t *)field.value |= INT64_C(1) << index;
        text += length;
    } while (*text++);
    return true;
}

/* strtod would not do, because it follows the traced program's locale. */
static bool take_decimal(const char **text, double *number)
{
    int64_t whole = 0;
    if (**text != '.' && !tg_take_number(text, INT64_C(1) << 50, &whole))
        return false;
    *number = (double)whole;
    if (**text == '.') {
        double weight = 1;
        while (isdigit((unsigned char)*++*text)) {
            weight /= 10;
            *number += weight * (**text - '0');
        }
    }
    return true;
}

static bool parse_seconds(const char *text, struct tg_option_field field)
{
    double seconds;
    if (!take_decimal(&text, &seconds) || *text || seconds < 0.001 || seconds > MAX_SECONDS)
        return false;
    *(int64_t *)field.value = (int64_t)(seconds * 1e6 + 0.25) * TG_MICROSECOND;
    return true;
}

/* Takes a number of seconds, unless the text goes on with `ending`. */
static bool take_instant(const char **text, char ending, int64_t *nanoseconds)
{
    double seconds;
    if (**text == ending)
        return true;
    if (!isdigit((unsigned char)(*text)[**text == '.' ? 1 : 0]) || !take_decimal(text, &seconds) ||
        seconds > MAX_SECONDS)
        return false;
    *nanoseconds = (int64_t)(seconds * TG_SECOND + 0.25);
    return **text == ending;
}

static bool parse_time_interval(const char *text, struct tg_option_field field)
{
    struct tg_interval *interval = field.value;
    *interval = (struct tg_interval){0, MAX_SECONDS * TG_SECOND};
    if (!take_instant(&text, ':', &interval->first))
        return false;
    text++;
    return take_instant(&text, '\0', &interval->end) && interval->first < interval->end;
}

static bool parse_size(const char *text, struct tg_option_field field)
{
    static const char units[] = "KMGT";
    double size;
    if (!take_decimal(&text, &size))
        return false;
    const char *unit = *text ? strchr(units, toupper((unsigned char)*text)) : NULL;
    if (unit) {
        size *= (double)(INT64_C(1024) << (10 * (unit - units)));
        text += text[1] == 'i' ? 2 : 1;
    }
    if ((*text && strcasecmp(text, "B") != 0) || size < 1 || size > 0x1p40)
        return false;
    *(int64_t *)field.value = (int64_t)size;
    return true;
}

/* A spool has at least two blocks. */
static bool parse_spool_size(const char *text, struct tg_option_field field)
{
    return parse_size(text, field) && *(int64_t *)field.value >= 64 << 10;
}

static bool parse_signal(const char *text, struct tg_option_field field)
{
    static const struct {
        const char *name;
        int number;
    } signals[] = {{"USR1", SIGUSR1}, {"USR2", SIGUSR2}, {"HUP", SIGHUP},    {"URG", SIGURG},
                   {"QUIT", SIGQUIT}, {"XCPU", SIGXCPU}, {"WINCH", SIGWINCH}};
    int64_t *value = field.value;
    bool numeric = tg_parse_number(text, SIGRTMAX, value);
    if (strncasecmp(text, "SIG", 3) == 0)
        text += 3;
    for (size_t i = 0; i < TG_COUNT(signals); i++) {
        if (numeric ? *value == signals[i].number : strcasecmp(text, signals[i].name) == 0) {
            *value = signals[i].number;
            return true;
        }
    }
    return numeric && *value >= SIGRTMIN;
}

static bool parse_flag(const char *text, struct tg_option_field field)
{
    static const char *const words[] = {"0", "1", "false", "true", "no", "yes", "off", "on"};
    for (size_t i = 0; i < TG_COUNT(words); i++) {
        if (strcasecmp(text, words[i]) == 0) {
            *(int64_t *)field.value = (int64_t)(i % 2);
            return true;
        }
    }
    return false;
}

const struct tg_option_type tg_type_text = {parse_text, "a name (neither empty nor overlong)"};
const struct tg_option_type tg_type_list = {parse_list, "'all' or a list such as 0,4-7"};
const struct tg_option_type tg_type_interval = {parse_interval, "A:B with A less than B"};
const struct tg_option_type tg_type_count = {parse_count, "a whole number from 0 to 2^35"};
const struct tg_option_type tg_type_positive = {parse_positive, "a whole number from 1 to 2^35"};
const struct tg_option_type tg_type_sample_rate = {parse_sample_rate, "a whole number from 1 to 1000"};
const struct tg_option_type tg_type_ppm = {parse_ppm, "a whole number from 0 to 100000"};
const struct tg_option_type tg_type_time_interval = {parse_time_interval,
                                                     "A:B in seconds, with A less than B"};
const struct tg_option_type tg_type_choice = {parse_choice, "one of "};
const struct tg_option_type tg_type_set = {parse_set, "a list drawn from "};
const struct tg_option_type tg_type_seconds = {parse_seconds, "a number of seconds, 0.001 or more"};
const struct tg_option_type tg_type_size = {parse_size, "a size such as 512M or 2G, up to 1T"};
const struct tg_option_type tg_type_spool_size = {parse_spool_size,
                                                  "a size such as 512M or 2G, from 64K to 1T"};
const struct tg_option_type tg_type_signal = {
    parse_signal, "USR1, USR2, HUP, URG, QUIT, XCPU, WINCH or the number of a real-time signal"};
const struct tg_option_type tg_type_flag = {parse_flag, "1 or 0"};
