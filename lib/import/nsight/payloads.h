/* Reads what NCCL attaches to the NVTX range of a call. An export has that only if it was asked to, and in
 * one of two forms: as JSON, or as the struct itself, with a schema that names its fields. */
#ifndef TG_IMPORT_NSIGHT_PAYLOADS_H
#define TG_IMPORT_NSIGHT_PAYLOADS_H

#include "core/map.h"
#include "import/nsight/database.h"

enum tg_payload_field {
    TG_FIELD_COMMUNICATOR,
    TG_FIELD_BYTES,
    TG_FIELD_PEER, /* The peer and the root are ranks within the communicator. */
    TG_FIELD_ROOT,
    TG_FIELD_SIZE, /* A call that makes a communicator gives its size, and the caller's rank in it. */
    TG_FIELD_RANK,
    TG_FIELD_COUNT,
};

/* Each field is TG_NONE if the payload lacks it. */
struct tg_nccl_payload {
    int64_t fields[TG_FIELD_COUNT];
};

/* Returns a map, for tg_nccl_payload_of, of where each schema has each field. The caller frees it. */
struct tg_map tg_read_payload_schemas(struct tg_database *database);

/* `json` may be empty, and `size` may be 0. */
struct tg_nccl_payload tg_nccl_payload_of(const struct tg_map *schemas, const char *json, const char *blob,
                                          size_t size);

#endif
