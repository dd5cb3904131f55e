#include "import/formats.h"

#include <assert.h>
#include <string.h>

#ifdef TG_HAVE_SQLITE
#define WITH_SQLITE(row) row
#else
#define WITH_SQLITE(row)
#endif

/* A file belongs to the first format that recognises it. Chrome's comes last, because it also takes a rank's
 * JSON file that is too damaged to be recognised. */
#define FORMATS(X) \
    WITH_SQLITE(X(tg_nsight_format)) \
    X(tg_execution_trace_format) \
    X(tg_chrome_format)

#define DECLARATION(format) extern const struct tg_import_format format;
#define ADDRESS(format) &(format),

FORMATS(DECLARATION)

const struct tg_import_format *const tg_import_formats[] = {FORMATS(ADDRESS) NULL};

const struct tg_import_format *tg_format_of(const struct tg_import_file *file)
{
    const struct tg_import_format *const *format = tg_import_formats;
    while (*format && strcmp((*format)->name, file->format) != 0)
        format++;
    assert(*format);
    return *format;
}
