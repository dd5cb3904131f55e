/* Messages about an input file. Each names it, and nothing in one can drive a terminal. */
#ifndef TG_IMPORT_REPORT_H
#define TG_IMPORT_REPORT_H

#include "import/json/scanner.h"

void tg_report(const char *path, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Says what was repaired, and where and why scanning stopped. False if it failed. */
bool tg_report_scan(const char *path, const struct tg_scanner *scanner);

#endif
