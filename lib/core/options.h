/* The one parser of command lines. A table with a row for each option drives it, and also gives the help.
 *
 *   words --tg_next_argument()--> a row and its text --tg_option_set()--> a field of the caller's struct
 *
 * core/settings.c has the table of `run`, and each other subcommand has its own in tools/. The caller owns
 * the table, the words and the struct. The parser allocates nothing, prints nothing and keeps no global
 * state, as getopt does, because it also runs inside the traced process. */
#ifndef TG_CORE_OPTIONS_H
#define TG_CORE_OPTIONS_H

#include "core/option_types.h"
#include "core/spelling.h"

/* A row of a table. A row without a name ends the table. */
struct tg_option {
    const char *name;
    /* What the help calls the value, or NULL for a flag. A choice or a set lists its words in enum order. */
    const char *value;
    const struct tg_option_type *type;
    size_t offset, size;      /* of the field; see TG_OPTION_FIELD */
    const char *default_text; /* or NULL */
    const char *help;
    char letter; /* the short form, or 0 */
};

/* Gives a row's `offset` and `size`. */
#define TG_OPTION_FIELD(type, member) offsetof(type, member), sizeof((type *)0)->member

/* In both styles a value follows as "--name=value" or "--name value", and "--" ends the options. */
enum tg_option_style {
    /* As getopt_long: "--name" may be abbreviated, "-ovalue" is "-o value", and a flag takes no value. */
    TG_STYLE_GNU,
    /* For options that precede a program: names are exact, "--" is never a value, and a flag may have a value
     * such as "--live=0", which overrides its variable. */
    TG_STYLE_EXACT,
};

struct tg_command_line {
    const struct tg_option *table;
    enum tg_option_style style;
    int count;
    char *const *words;
    int next;           /* the index of the first word that has not been read */
    bool options_ended; /* "--" has been read */
};

enum tg_argument_kind {
    TG_ARGUMENT_END,
    TG_ARGUMENT_OPTION,
    TG_ARGUMENT_OPERAND, /* a word that is not an option */
    TG_ARGUMENT_UNKNOWN_OPTION,
    TG_ARGUMENT_MISSING_VALUE,
    TG_ARGUMENT_UNWANTED_VALUE,
};

struct tg_argument {
    enum tg_argument_kind kind;
    char *word;                     /* as it was typed */
    const struct tg_option *option; /* NULL unless the word names a row */
    const char *text;               /* the option's value, which is "1" for a flag that has none */
};

/* Reads one operand, or one option with its value. */
struct tg_argument tg_next_argument(struct tg_command_line *line);

/* Returns the first row with exactly this name, or NULL. */
const struct tg_option *tg_option_named(const struct tg_option *table, const char *name, size_t length);

/* Parses the text into the option's field of `target`. Returns false if the option's type refuses the text.
 */
bool tg_option_set(const struct tg_option *option, const char *text, void *target);

struct tg_complaint {
    char text[128];
};

/* Says why tg_option_set() refused a text, in words that complete "--name: 'text' ...". */
struct tg_complaint tg_option_complaint(const struct tg_option *option);

/* Finds the option that an unknown word was probably meant to be. */
struct tg_spelling tg_nearest_option(const struct tg_option *table, const char *word);

#endif
