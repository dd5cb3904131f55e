#include "agent/stacks/native/spelling.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "agent/demangle.h"
#include "core/array.h"

#define ANONYMOUS "(anonymous namespace)"

enum {
    MAX_TEMPLATE_ARGUMENTS = 32, /* Longer lists become "<...>". */
    MAX_SYMBOL = 4096,
};

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static void append(struct tg_spelling *name, const char *text, size_t length)
{
    size_t used = strlen(name->text);
    snprintf(name->text + used, sizeof name->text - used, "%.*s", (int)length, text);
}

/* Returns the length up to the bracket that closes the first. Within others, an angle may be an operator. */
static size_t bracketed_length(const char *text)
{
    int angles = 0, others = 0;
    size_t length = 0;
    do {
        char next = text[length++];
        if (strchr("([{", next))
            others++;
        else if (strchr(")]}", next))
            others--;
        else if (next == '<' && others == 0)
            angles++;
        else if (next == '>' && others == 0)
            angles--;
    } while (text[length] && (angles > 0 || others > 0));
    return length;
}

/* An operator's name may hold brackets and spaces, as in "operator()" and "operator new[]". */
static size_t operator_length(const char *text)
{
    size_t length = strlen("operator");
    if (!starts_with(text, "operator") || isalnum((unsigned char)text[length]) || text[length] == '_')
        return 0;
    if (starts_with(text + length, "()") || starts_with(text + length, "[]"))
        return length + 2;
    if (text[length] == ' ')
        return length + strcspn(text + length, "(");
    if (starts_with(text + length, "<=>"))
        return length + 3;
    length +=
        strspn(text + length, "<") > 0 ? strspn(text + length, "<=") : strspn(text + length, "+-*/%^&|~!=>,");
    return length;
}

static size_t qualifiers_length(const char *text)
{
    static const char *const qualifiers[] = {" const", " volatile", " &&", " &"};
    size_t length = 0;
    for (size_t i = 0; i < TG_COUNT(qualifiers); i++) {
        size_t end = length + strlen(qualifiers[i]);
        if (starts_with(text + length, qualifiers[i]) && strchr(" :", text[end]))
            length = end;
    }
    return length;
}

/* Copies what is wanted of the next part of a C++ name, and returns that part's length. */
static size_t spell_cpp_part(struct tg_spelling *name, const char *text)
{
    size_t length = operator_length(text);
    if (length > 0) {
        append(name, text, length);
        return starts_with(text + length, " <") ? length + 1 : length;
    }
    if (starts_with(text, ANONYMOUS "::"))
        return strlen(ANONYMOUS "::");
    if (*text == ' ') { /* All so far was the return type. */
        name->text[0] = '\0';
        return 1;
    }
    if (!strchr("([{<", *text)) {
        length = *text == ':' ? 1 : strcspn(text, "([{< :");
        append(name, text, length);
        return length;
    }
    length = bracketed_length(text);
    if (*text == '(')
        return length + qualifiers_length(text + length);
    if (starts_with(text, "{lambda"))
        append(name, "{lambda}", strlen("{lambda}"));
    else if (*text == '<' && length > MAX_TEMPLATE_ARGUMENTS)
        append(name, "<...>", strlen("<...>"));
    else if (*text != '[')
        append(name, text, length);
    return length;
}

static void spell_cpp(struct tg_spelling *name, const char *symbol)
{
    char *demangled = tg_demangle_anew(symbol);
    for (const char *next = demangled; next && *next;)
        next += spell_cpp_part(name, next);
    free(demangled);
}

/* flang writes scopes as a capital and a name: _QMgridFrelaxPinner is grid::relax::inner. */
static void spell_flang(struct tg_spelling *name, const char *symbol)
{
    if (strcmp(symbol, "_QQmain") == 0) {
        append(name, TG_FORTRAN_MAIN, strlen(TG_FORTRAN_MAIN));
        return;
    }
    for (const char *next = symbol + 2; *next && strchr("MSFP", *next);) {
        size_t length = strspn(++next, "abcdefghijklmnopqrstuvwxyz0123456789_");
        if (*name->text && length > 0)
            append(name, "::", 2);
        append(name, next, length);
        next += length;
    }
}

static bool has_capitals(const char *text)
{
    return strpbrk(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") != NULL;
}

/* Intel's compilers write grid_mp_relax_, and relax_IP_inner_ for a contained procedure. */
static void spell_external(struct tg_spelling *name, const char *symbol)
{
    size_t length = strlen(symbol);
    const char *mark = strstr(symbol, "_IP_");
    if (length < 2 || symbol[0] == '_' || symbol[length - 1] != '_' || has_capitals(mark ? mark + 4 : symbol))
        return;
    if (!mark)
        mark = strstr(symbol, "_mp_");
    const char *procedure = symbol;
    if (mark && mark + 4 < symbol + length) {
        append(name, symbol, (size_t)(mark - symbol));
        append(name, "::", 2);
        procedure = mark + 4;
    }
    append(name, procedure, strlen(procedure) - 1);
}

struct tg_spelling tg_spell_symbol(const char *symbol, bool may_be_fortran)
{
    struct tg_spelling name = {""};
    if (starts_with(symbol, ".omp_outlined.") || starts_with(symbol, ".omp_task_entry."))
        return (struct tg_spelling){TG_OUTLINED_REGION};
    if (starts_with(symbol, "__GI_"))
        symbol += strlen("__GI_");
    const char *mark = starts_with(symbol, "__") ? strstr(symbol + 2, "_MOD_") : NULL;
    if (mark) {
        append(&name, symbol + 2, TG_MIN((size_t)(mark - symbol - 2), strcspn(symbol + 2, ".")));
        append(&name, "::", 2);
        append(&name, mark + 5, strcspn(mark + 5, ".@"));
        return name;
    }
    /* Clones and outlined regions have a suffix after a dot, and versions have one after an at sign. */
    char plain[MAX_SYMBOL];
    snprintf(plain, sizeof plain, "%.*s", (int)(*symbol ? 1 + strcspn(symbol + 1, ".@") : 0), symbol);
    if (starts_with(plain, "_Z"))
        spell_cpp(&name, plain);
    else if (starts_with(plain, "_Q"))
        spell_flang(&name, plain);
    else if (may_be_fortran)
        spell_external(&name, plain);
    if (!*name.text)
        append(&name, plain, strlen(plain));
    return name;
}
