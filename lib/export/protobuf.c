#include "export/protobuf.h"

#include <protobuf-c/protobuf-c.h>

void tg_write_record(struct tg_output *output, const ProtobufCMessage *message, struct tg_bytes *storage)
{
    size_t size = protobuf_c_message_get_packed_size(message);
    size_t rest = size;
    for (; rest >= 0x80; rest >>= 7)
        tg_output_write(output, &(uint8_t){(uint8_t)((rest & 0x7f) | 0x80)}, 1);
    tg_output_write(output, &(uint8_t){(uint8_t)rest}, 1);
    TG_RESERVE(*storage, size);
    protobuf_c_message_pack(message, (uint8_t *)storage->items);
    tg_output_write(output, storage->items, size);
}
