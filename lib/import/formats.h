/* The table of the formats that can be imported. */
#ifndef TG_IMPORT_FORMATS_H
#define TG_IMPORT_FORMATS_H

#include "import/format.h"

/* The list ends with NULL. */
extern const struct tg_import_format *const tg_import_formats[];

const struct tg_import_format *tg_format_of(const struct tg_import_file *file);

#endif
