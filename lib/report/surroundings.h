/* Puts a rank's surroundings into clauses for the verdict's sentences, and into JSON. Each tg_say function
 * returns an allocated clause with no capital and no full stop, or NULL if the readings have nothing to say.
 * Names of processes are in it unchanged, so the caller must escape it. */
#ifndef TG_REPORT_SURROUNDINGS_H
#define TG_REPORT_SURROUNDINGS_H

#include "analysis/surroundings.h"
#include "export/output/json.h"

/* Says why the rank waits for a core: "it shares core 3 with process 4711 (rsync)". */
char *tg_say_contention(const struct tg_surroundings *surroundings);

/* Says how much the rank moves: "it reads or writes 120 MiB a second, and it has 40 major page faults a
 * second". */
char *tg_say_io(const struct tg_surroundings *surroundings);

/* Says "GPU 0 runs at 1,100 of 1,980 MHz, held back by its power cap". */
char *tg_say_gpu_throttling(const struct tg_surroundings *surroundings);

/* Says what the InfiniBand ports of the rank's node have counted. */
char *tg_say_infiniband(const struct tg_surroundings *surroundings);

/* Writes an object, or null if nothing was read. docs/causes.md documents each key. */
void tg_write_surroundings(struct tg_json *json, const char *key, const struct tg_surroundings *surroundings);

#endif
