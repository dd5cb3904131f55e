target_sources(tg_import PRIVATE numbers.c quoting.c scanner.c)
