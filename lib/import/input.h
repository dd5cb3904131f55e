/* Reads a file as a stream of UTF-8. Its content, and never its name, decides which of these steps it needs:
 *
 *   file -> gunzip -> UTF-16 to UTF-8 -> the caller's buffer
 *
 * The caller owns the tg_input until tg_input_close. */
#ifndef TG_IMPORT_INPUT_H
#define TG_IMPORT_INPUT_H

#include <stdbool.h>
#include <stddef.h>

struct tg_input;

/* Returns NULL on failure, with the cause in errno. */
struct tg_input *tg_input_open(const char *path);
void tg_input_close(struct tg_input *input);

#define TG_MIN_INPUT_ROOM 4 /* the longest character */

/* Needs room for TG_MIN_INPUT_ROOM bytes. Returns 0 at the end, and after a failure. */
size_t tg_input_read(struct tg_input *input, char *text, size_t room);

/* Returns why reading failed, or NULL. */
const char *tg_input_failure(const struct tg_input *input);

/* Whether a gzip stream stopped before its end. */
bool tg_input_is_truncated(const struct tg_input *input);

/* Whether offsets in the text differ from those in the file. */
bool tg_input_is_decoded(const struct tg_input *input);

#endif
