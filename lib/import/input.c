#include "import/input.h"

#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <string.h>
#include <unistd.h>
#ifdef TG_HAVE_ISAL
#include <isa-l/igzip_lib.h>
#else
#include <zlib.h>
#endif

#include "core/text.h"
#include "work/progress.h"

struct chunk {
    char *next;
    size_t left;
    char data[65536];
};

struct tg_input {
    int file;
    const char *failure;
    bool gzipped, in_member, wide;
    iconv_t from_utf16;
    struct chunk stored, unpacked;
#ifdef TG_HAVE_ISAL
    struct inflate_state stream;
#else
    z_stream stream;
#endif
};

static bool starts_with(const struct chunk *chunk, const char *bytes, size_t size)
{
    return chunk->left >= size && memcmp(chunk->next, bytes, size) == 0;
}

/* Keeps the chunk's unread bytes, and adds to them. Returns whether it has at least `wanted` bytes then. */
static bool fill(struct tg_input *input, struct chunk *chunk, size_t wanted,
                 size_t (*source)(struct tg_input *, char *, size_t))
{
    if (chunk->left >= wanted)
        return true;
    chunk->next = memmove(chunk->data, chunk->left ? chunk->next : chunk->data, chunk->left);
    for (size_t got = 1; got > 0 && chunk->left < wanted; chunk->left += got)
        got = source(input, chunk->data + chunk->left, sizeof chunk->data - chunk->left);
    return chunk->left >= wanted;
}

static size_t take(struct chunk *chunk, char *out, size_t room)
{
    size_t size = TG_MIN(room, chunk->left);
    memcpy(out, chunk->next, size);
    chunk->next += size;
    chunk->left -= size;
    return size;
}

static size_t read_file(struct tg_input *input, char *out, size_t room)
{
    ssize_t got;
    while ((got = read(input->file, out, room)) < 0 && errno == EINTR)
        continue;
    tg_progress_add(TG_MAX(got, 0));
    if (got < 0)
        input->failure = strerror(errno);
    return got < 0 ? 0 : (size_t)got;
}

static size_t inflate_some(struct tg_input *input, char *out, size_t room)
{
    __typeof__(input->stream) *stream = &input->stream;
#ifdef TG_HAVE_ISAL
    if (!input->in_member) {
        isal_inflate_init(stream);
        stream->crc_flag = ISAL_GZIP;
    }
#else
    if (!input->in_member &&
        (stream->state ? inflateReset(stream) : inflateInit2(stream, 16 + MAX_WBITS)) != Z_OK)
        tg_out_of_memory();
#endif
    room = TG_MIN(room, UINT32_MAX);
    stream->next_in = (unsigned char *)input->stored.next;
    stream->avail_in = (uint32_t)input->stored.left;
    stream->next_out = (unsigned char *)out;
    stream->avail_out = (uint32_t)room;
#ifdef TG_HAVE_ISAL
    bool valid = isal_inflate(stream) >= ISAL_DECOMP_OK;
    input->in_member = stream->block_state != ISAL_BLOCK_FINISH;
#else
    int result = inflate(stream, Z_NO_FLUSH);
    bool valid = result >= Z_OK || result == Z_BUF_ERROR;
    input->in_member = result != Z_STREAM_END;
#endif
    input->stored.next = (char *)stream->next_in;
    input->stored.left = stream->avail_in;
    if (!valid)
        input->failure = "its gzip data is damaged";
    return room - stream->avail_out;
}

static bool at_gzip_member(struct tg_input *input)
{
    return fill(input, &input->stored, 2, read_file) && starts_with(&input->stored, "\x1f\x8b", 2);
}

static size_t read_unpacked(struct tg_input *input, char *out, size_t room)
{
    if (!input->gzipped)
        return input->stored.left ? take(&input->stored, out, room) : read_file(input, out, room);
    size_t size = 0;
    for (bool more = true; size == 0 && more && !input->failure;) {
        if (!input->in_member && !at_gzip_member(input))
            break;
        more = fill(input, &input->stored, 1, read_file);
        size = inflate_some(input, out, room);
    }
    return size;
}

static size_t read_wide(struct tg_input *input, char *out, size_t room)
{
    struct chunk *units = &input->unpacked;
    size_t left = room;
    fill(input, units, 4, read_unpacked);
    if (iconv(input->from_utf16, &units->next, &units->left, &out, &left) == (size_t)-1 && errno == EILSEQ &&
        left == room) {
        units->next += 2;
        units->left -= 2;
        left -= strlen(TG_REPLACEMENT_CHARACTER);
        memcpy(out, TG_REPLACEMENT_CHARACTER, room - left);
    }
    return room - left;
}

static void find_encoding(struct tg_input *input)
{
    struct chunk *start = &input->unpacked;
    if (!fill(input, start, 4, read_unpacked))
        return;
    bool little = starts_with(start, "\xff\xfe", 2) || (start->next[0] && !start->next[1] && !start->next[3]);
    bool big = starts_with(start, "\xfe\xff", 2) || (!start->next[0] && start->next[1] && !start->next[2]);
    if (!little && !big)
        return;
    input->from_utf16 = iconv_open("UTF-8", little ? "UTF-16LE" : "UTF-16BE");
    input->wide = (intptr_t)input->from_utf16 != -1;
    if (!input->wide)
        input->failure = "it is in UTF-16, which this system's iconv lacks";
}

struct tg_input *tg_input_open(const char *path)
{
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return NULL;
    struct tg_input *input = tg_allocate(1, sizeof *input);
    input->file = file;
    input->gzipped = at_gzip_member(input);
    find_encoding(input);
    return input;
}

void tg_input_close(struct tg_input *input)
{
#ifndef TG_HAVE_ISAL
    inflateEnd(&input->stream);
#endif
    if (input->wide)
        iconv_close(input->from_utf16);
    close(input->file);
    free(input);
}

size_t tg_input_read(struct tg_input *input, char *text, size_t room)
{
    if (input->wide)
        return read_wide(input, text, room);
    return input->unpacked.left ? take(&input->unpacked, text, room) : read_unpacked(input, text, room);
}

const char *tg_input_failure(const struct tg_input *input)
{
    return input->failure;
}

bool tg_input_is_truncated(const struct tg_input *input)
{
    return input->in_member;
}

bool tg_input_is_decoded(const struct tg_input *input)
{
    return input->gzipped || input->wide;
}
