#include "import/nsight/payloads.h"

#include <stdlib.h>
#include <string.h>

#include "core/model.h"

static const struct {
    const char *name;
    bool is_wide; /* It has 64 bits, and not 32. */
} fields[TG_FIELD_COUNT] = {
    [TG_FIELD_COMMUNICATOR] = {"NCCL communicator ID", true},
    [TG_FIELD_BYTES] = {"Message size [bytes]", true},
    [TG_FIELD_PEER] = {"Peer rank"},
    [TG_FIELD_ROOT] = {"Root"},
    [TG_FIELD_SIZE] = {"No. of ranks"},
    [TG_FIELD_RANK] = {"Rank"},
};

/* A blob begins with the number of its payloads, and then says where each one is. NCCL attaches only one. */
struct head {
    uint64_t count, schema, size, offset;
};

struct tg_map tg_read_payload_schemas(struct tg_database *database)
{
    struct tg_map schemas = {0};
    sqlite3_stmt *query =
        tg_database_select(database, "NVTX_PAYLOAD_SCHEMA_ENTRIES", "| schemaId name offset", "");
    while (tg_database_next(database, query))
        for (int field = 0; field < TG_FIELD_COUNT; field++)
            if (strcmp(tg_column_text(query, 1), fields[field].name) == 0)
                *tg_map_add(&schemas,
                            tg_hash_mix((uint64_t)sqlite3_column_int64(query, 0), (uint64_t)field)) =
                    (uint32_t)sqlite3_column_int64(query, 2);
    return schemas;
}

static int64_t field_in_blob(const struct tg_map *schemas, const char *blob, size_t size, int field)
{
    struct head head;
    memcpy(&head, blob, sizeof head);
    const uint64_t *offset = tg_map_find(schemas, tg_hash_mix(head.schema, (uint64_t)field));
    int64_t wide;
    int32_t narrow;
    size_t width = fields[field].is_wide ? sizeof wide : sizeof narrow;
    if (!offset || head.offset > size || head.size > size - head.offset || *offset + width > head.size)
        return TG_NONE;
    memcpy(fields[field].is_wide ? (void *)&wide : &narrow, blob + head.offset + *offset, width);
    return fields[field].is_wide ? wide : narrow;
}

/* SQLite's own JSON functions would round a communicator's id, which uses all 64 bits. */
static int64_t field_in_json(const char *json, int field)
{
    size_t length = strlen(fields[field].name);
    for (const char *at = json; (at = strstr(at, fields[field].name)); at++) {
        if (at == json || at[-1] != '"' || at[length] != '"')
            continue;
        const char *digits = at + length + strspn(at + length, "\": ");
        char *end;
        uint64_t value = strtoull(digits, &end, 0);
        return end > digits ? (int64_t)value : TG_NONE;
    }
    return TG_NONE;
}

struct tg_nccl_payload tg_nccl_payload_of(const struct tg_map *schemas, const char *json, const char *blob,
                                          size_t size)
{
    struct tg_nccl_payload payload;
    for (int field = 0; field < TG_FIELD_COUNT; field++)
        payload.fields[field] = size >= sizeof(struct head) ? field_in_blob(schemas, blob, size, field)
                                                            : field_in_json(json, field);
    return payload;
}
