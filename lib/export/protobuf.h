/* Writes protobuf messages to a file, each after its length as a varint. Chakra and Perfetto both use this
 * framing. */
#ifndef TG_EXPORT_PROTOBUF_H
#define TG_EXPORT_PROTOBUF_H

#include "core/array.h"
#include "export/output/output.h"

struct ProtobufCMessage;

/* `storage` is scratch space, which the caller keeps between calls and frees. */
void tg_write_record(struct tg_output *output, const struct ProtobufCMessage *message,
                     struct tg_bytes *storage);

#endif
