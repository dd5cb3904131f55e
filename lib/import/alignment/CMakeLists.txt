target_sources(tg_import PRIVATE alignment.c guesses.c pairing.c series.c unnamed_groups.c)
