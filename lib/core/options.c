#include "core/options.h"

#include <stdio.h>
#include <string.h>

const struct tg_option *tg_option_named(const struct tg_option *table, const char *name, size_t length)
{
    for (const struct tg_option *option = table; option->name; option++)
        if (strlen(option->name) == length && memcmp(option->name, name, length) == 0)
            return option;
    return NULL;
}

/* Returns NULL if no name begins like this, or if several different names do. */
static const struct tg_option *option_abbreviated(const struct tg_option *table, const char *start,
                                                  size_t length)
{
    const struct tg_option *found = NULL;
    for (const struct tg_option *option = table; option->name; option++) {
        if (strncmp(option->name, start, length) != 0)
            continue;
        if (!found)
            found = option;
        else if (strcmp(found->name, option->name) != 0)
            return NULL;
    }
    return found;
}

/* Looks up "--name" or "--name=value". */
static void read_long_option(const struct tg_command_line *line, struct tg_argument *argument)
{
    const char *name = argument->word + 2;
    size_t length = strcspn(name, "=");
    argument->option = tg_option_named(line->table, name, length);
    if (!argument->option && line->style == TG_STYLE_GNU)
        argument->option = option_abbreviated(line->table, name, length);
    if (name[length] == '=')
        argument->text = name + length + 1;
}

/* Looks up "-o" or "-ovalue". */
static void read_short_option(const struct tg_command_line *line, struct tg_argument *argument)
{
    const char *letter = argument->word + 1;
    if (!*letter || (letter[1] && line->style == TG_STYLE_EXACT))
        return;
    for (const struct tg_option *option = line->table; option->name && !argument->option; option++)
        if (option->letter == *letter)
            argument->option = option;
    if (argument->option && argument->option->value && letter[1])
        argument->text = letter + 1;
}

static bool is_operand(const struct tg_command_line *line, const char *word)
{
    return line->options_ended || word[0] != '-' || (word[1] == '\0' && line->style == TG_STYLE_GNU);
}

static bool is_at_separator(const struct tg_command_line *line)
{
    return line->next < line->count && strcmp(line->words[line->next], "--") == 0;
}

/* Gives the option its text, from the next word if its own word had none. */
static enum tg_argument_kind take_value(struct tg_command_line *line, struct tg_argument *argument)
{
    bool is_flag = !argument->option->value;
    if (argument->text)
        return is_flag && line->style == TG_STYLE_GNU ? TG_ARGUMENT_UNWANTED_VALUE : TG_ARGUMENT_OPTION;
    if (is_flag)
        argument->text = "1";
    else if (line->next == line->count || (line->style == TG_STYLE_EXACT && is_at_separator(line)))
        return TG_ARGUMENT_MISSING_VALUE;
    else
        argument->text = line->words[line->next++];
    return TG_ARGUMENT_OPTION;
}

struct tg_argument tg_next_argument(struct tg_command_line *line)
{
    if (!line->options_ended && is_at_separator(line)) {
        line->options_ended = true;
        line->next++;
    }
    if (line->next == line->count)
        return (struct tg_argument){TG_ARGUMENT_END};
    struct tg_argument argument = {TG_ARGUMENT_OPERAND, line->words[line->next++]};
    if (is_operand(line, argument.word))
        return argument;
    if (argument.word[1] == '-')
        read_long_option(line, &argument);
    else
        read_short_option(line, &argument);
    argument.kind = argument.option ? take_value(line, &argument) : TG_ARGUMENT_UNKNOWN_OPTION;
    return argument;
}

bool tg_option_set(const struct tg_option *option, const char *text, void *target)
{
    return option->type->parse(
        text, (struct tg_option_field){(char *)target + option->offset, option->size, option->value});
}

struct tg_complaint tg_option_complaint(const struct tg_option *option)
{
    const struct tg_option_type *type = option->type;
    bool lists_words = type == &tg_type_choice || type == &tg_type_set;
    struct tg_complaint complaint;
    if (type->complaint)
        snprintf(complaint.text, sizeof complaint.text, "%s", type->complaint);
    else
        snprintf(complaint.text, sizeof complaint.text, "is not %s%s", type->expected,
                 lists_words ? option->value : "");
    return complaint;
}

struct tg_spelling tg_nearest_option(const struct tg_option *table, const char *word)
{
    word += strspn(word, "-");
    struct tg_spelling spelling = tg_spelling_of(word, strcspn(word, "="));
    for (const struct tg_option *option = table; option->name; option++)
        tg_spelling_offer(&spelling, "--", option->name);
    return spelling;
}
