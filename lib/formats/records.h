/* Protobuf messages in a file, each after its length. */
#ifndef TG_FORMATS_RECORDS_H
#define TG_FORMATS_RECORDS_H

#include "core/array.h"
#include "formats/output.h"

struct ProtobufCMessage;

void tg_write_record(struct tg_output *output, const struct ProtobufCMessage *message,
                     struct tg_bytes *storage);

#endif
