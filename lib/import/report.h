/* Messages about an input file. Each names the file, and has its control characters escaped, so that a file's
 * text cannot drive the terminal. */
#ifndef TG_IMPORT_REPORT_H
#define TG_IMPORT_REPORT_H

#include "import/json/scanner.h"

void tg_report(const char *path, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Tells the user what the scanner repaired, and where and why it stopped. Returns false if it failed. */
bool tg_report_scan(const char *path, const struct tg_scanner *scanner);

#endif
