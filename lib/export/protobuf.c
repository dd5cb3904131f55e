#include "export/protobuf.h"

#include <protobuf-c/protobuf-c.h>

void tg_write_record(struct tg_output *output, const ProtobufCMessage *message, struct tg_bytes *storage)
{
    size_t size = protobuf_c_message_get_packed_size(message);
    for (size_t rest = size, more = 1; more; rest >>= 7) {
        more = rest >= 0x80;
        tg_output_write(output, &(uint8_t){(uint8_t)((rest & 0x7f) | more << 7)}, 1);
    }
    TG_RESERVE(*storage, size);
    protobuf_c_message_pack(message, (uint8_t *)storage->items);
    tg_output_write(output, storage->items, size);
}
