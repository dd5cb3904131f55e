/* Protobuf messages in a file, each after its length. */
#ifndef TG_EXPORT_PROTOBUF_H
#define TG_EXPORT_PROTOBUF_H

#include "core/array.h"
#include "export/output/output.h"

struct ProtobufCMessage;

void tg_write_record(struct tg_output *output, const struct ProtobufCMessage *message,
                     struct tg_bytes *storage);

#endif
