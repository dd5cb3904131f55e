#include <stdio.h>
#include <string.h>

#include "core/options.h"
#include "support.h"

static const struct tg_option table[] = {
    {"output", "PATH", .letter = 'o'}, {"to", "chrome"}, {"to", "kineto"}, {"total", "N"}, {"live"}, {NULL},
};

/* Describes each argument of the line, and ends each description with a semicolon. */
static const char *scan(enum tg_option_style style, const char *text)
{
    static const char *const kinds[] = {
        [TG_ARGUMENT_OPERAND] = "operand",
        [TG_ARGUMENT_UNKNOWN_OPTION] = "unknown",
        [TG_ARGUMENT_MISSING_VALUE] = "missing",
        [TG_ARGUMENT_UNWANTED_VALUE] = "unwanted",
    };
    static char result[256];
    char copy[128], *words[16], *rest = copy, *end = result;
    struct tg_command_line line = {table, style, .words = words};
    snprintf(copy, sizeof copy, "%s", text);
    while (rest)
        words[line.count++] = strsep(&rest, " ");
    *end = '\0';
    for (struct tg_argument next; (next = tg_next_argument(&line)).kind != TG_ARGUMENT_END;) {
        size_t room = (size_t)(result + sizeof result - end);
        if (next.kind == TG_ARGUMENT_OPTION)
            end += snprintf(end, room, "%s=%s;", next.option->name, next.text);
        else
            end += snprintf(end, room, "%s %s;", kinds[next.kind], next.word);
    }
    return result;
}

static void each_style_reads_its_forms(void **state)
{
    (void)state;
    static const struct {
        const char *line, *gnu, *exact; /* `exact` is NULL where the styles agree */
    } cases[] = {
        {"--output a --output=b=c -o d", "output=a;output=b=c;output=d;"},
        {"a --live b", "operand a;live=1;operand b;"},
        {"--output= --output --live", "output=;output=--live;"},
        {"-- --live --", "operand --live;operand --;"},
        {"--to x --total 1", "to=x;total=1;"},
        {"--t -x --colour=1 -o", "unknown --t;unknown -x;unknown --colour=1;missing -o;"},
        {"--tot=1 --l", "total=1;live=1;", "unknown --tot=1;unknown --l;"},
        {"-oa", "output=a;", "unknown -oa;"},
        {"--live=0", "unwanted --live=0;", "live=0;"},
        {"-o -- a", "output=--;operand a;", "missing -o;operand a;"},
        {"-", "operand -;", "unknown -;"},
    };
    for (size_t i = 0; i < TG_COUNT(cases); i++) {
        assert_string_equal(scan(TG_STYLE_GNU, cases[i].line), cases[i].gnu);
        assert_string_equal(scan(TG_STYLE_EXACT, cases[i].line),
                            cases[i].exact ? cases[i].exact : cases[i].gnu);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_style_reads_its_forms)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
