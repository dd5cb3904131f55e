#include "store/header.h"

#include <inttypes.h>
#include <stddef.h>
#include <string.h>

#include "core/log.h"
#include "store/dataset.h"
#include "store/format_1.h"
#include "store/hdf5_internals.h"

/* A trace of a revision before `since` lacks the attribute, which is then read as 0 or as an empty text. */
static const struct attribute {
    const char *name;
    size_t offset;
    enum tg_column_type type;
    int since;
} attributes[] = {
#define ATTRIBUTE(field, type, since) \
    { \
#field, offsetof(struct tg_trace_header, field), type, since \
    }
    ATTRIBUTE(world_size, TG_SIGNED, 1),       ATTRIBUTE(job, TG_UNSIGNED, 1),
    ATTRIBUTE(max_drift_ppm, TG_SIGNED, 1),    ATTRIBUTE(max_wander_ppm, TG_SIGNED, 1),
    ATTRIBUTE(continuous, TG_SIGNED, 1),       ATTRIBUTE(command, TG_CHARACTERS, 1),
    ATTRIBUTE(settings, TG_CHARACTERS, 1),     ATTRIBUTE(revision, TG_SIGNED, 2),
    ATTRIBUTE(imported, TG_SIGNED, 2),         ATTRIBUTE(step_range, TG_CHARACTERS, 2),
    ATTRIBUTE(spool_folder, TG_CHARACTERS, 2),
};

static hid_t number_type(const struct attribute *attribute)
{
    return attribute->type == TG_UNSIGNED ? H5T_STD_U64LE : H5T_STD_I64LE;
}

static bool write_attribute(hid_t file, const char *name, hid_t type, const void *value)
{
    hid_t space = H5Screate(H5S_SCALAR);
    hid_t attribute = H5Acreate2(file, name, type, space, H5P_DEFAULT, H5P_DEFAULT);
    bool written = attribute >= 0 && H5Awrite(attribute, type, value) >= 0 && H5Aclose(attribute) >= 0;
    H5Sclose(space);
    return written;
}

static bool write_text(hid_t file, const char *name, const char *text)
{
    hid_t type = tg_text_type(strlen(text) + 1);
    bool written = write_attribute(file, name, type, text);
    H5Tclose(type);
    return written;
}

/* Opens an attribute that holds exactly one value. */
static hid_t open_attribute(hid_t file, const char *name)
{
    hid_t attribute = H5Aopen(file, name, H5P_DEFAULT);
    if (attribute < 0)
        return attribute;
    hid_t space = H5Aget_space(attribute);
    bool single = H5Sget_simple_extent_npoints(space) == 1;
    H5Sclose(space);
    return single ? attribute : H5I_INVALID_HID;
}

static bool read_number(hid_t file, const char *name, hid_t type, void *value)
{
    hid_t attribute = open_attribute(file, name);
    return attribute >= 0 && H5Aread(attribute, type, value) >= 0 && H5Aclose(attribute) >= 0;
}

/* Returns an allocated text, or NULL. */
static char *read_text(hid_t file, const char *name)
{
    hid_t attribute = open_attribute(file, name);
    if (attribute < 0)
        return NULL;
    hid_t type = H5Aget_type(attribute);
    char *text = NULL;
    if (H5Tget_class(type) == H5T_STRING && !H5Tis_variable_str(type) && H5Tget_size(type) < 1 << 24) {
        text = tg_allocate(H5Tget_size(type) + 1, 1);
        H5Aread(attribute, type, text);
    }
    H5Tclose(type);
    H5Aclose(attribute);
    return text;
}

bool tg_header_write(hid_t file, const struct tg_trace_header *header)
{
    bool written =
        write_text(file, "format", TG_FORMAT_NAME) &&
        write_attribute(file, "format_version", H5T_STD_I64LE, &(int64_t){tg_format_version(header)});
    for (const struct attribute *next = attributes; written && next < attributes + TG_COUNT(attributes);
         next++) {
        const void *field = (const char *)header + next->offset;
        if (next->since > header->revision)
            continue;
        if (next->type == TG_CHARACTERS) {
            const char *text = *(const char *const *)field;
            written = write_text(file, next->name, text ? text : "");
        } else {
            written = write_attribute(file, next->name, number_type(next), field);
        }
    }
    return written;
}

static bool read_attribute(hid_t file, const struct attribute *attribute, struct tg_trace_header *header)
{
    void *field = (char *)header + attribute->offset;
    bool is_stored = attribute->since <= header->revision;
    if (attribute->type != TG_CHARACTERS)
        return !is_stored || read_number(file, attribute->name, number_type(attribute), field);
    char **text = field;
    *text = is_stored ? read_text(file, attribute->name) : tg_allocate(1, 1);
    return *text != NULL;
}

static bool read_attributes(hid_t file, int64_t version, struct tg_trace_header *header)
{
    header->revision = 1;
    if (version > 1 &&
        (!read_number(file, "revision", H5T_STD_I64LE, &header->revision) || header->revision < 2))
        return false;
    for (size_t i = 0; i < TG_COUNT(attributes); i++)
        if (!read_attribute(file, &attributes[i], header))
            return false;
    if (header->revision == 1)
        tg_format_1_complete_header(header);
    return header->world_size >= 1 && header->world_size <= TG_MAX_RANKS;
}

bool tg_header_read(hid_t file, const char *path, struct tg_trace_header *header)
{
    char *format = read_text(file, "format");
    bool ours = format && strcmp(format, TG_FORMAT_NAME) == 0;
    free(format);
    int64_t version = 0;
    if (!ours && H5Aexists(file, "format") < 0)
        return tg_fail_damaged(path);
    if (!ours || !read_number(file, "format_version", H5T_STD_I64LE, &version) || version < 1)
        return tg_fail("%s is not a tracegather trace: it is an HDF5 file of another kind", path);
    if (version > TG_FORMAT_VERSION)
        return tg_fail("%s has format version %" PRId64
                       ", newer than the version %d that this tracegather reads; "
                       "upgrade tracegather",
                       path, version, TG_FORMAT_VERSION);
    return read_attributes(file, version, header) || tg_fail_damaged(path);
}

void tg_header_free(struct tg_trace_header *header)
{
    for (size_t i = 0; i < TG_COUNT(attributes); i++)
        if (attributes[i].type == TG_CHARACTERS)
            free(*(char **)((char *)header + attributes[i].offset));
}
