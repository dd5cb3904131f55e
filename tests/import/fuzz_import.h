#ifndef TG_TESTS_FUZZ_IMPORT_H
#define TG_TESTS_FUZZ_IMPORT_H

#include <stddef.h>
#include <stdint.h>

/* Imports the data, in which a form feed ends one file and begins the next. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#endif
