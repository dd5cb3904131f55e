target_sources(tg_import PRIVATE input.c numbers.c quoting.c scanner.c)
