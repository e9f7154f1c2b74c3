#include "src/export/protobuf.h"

#include <string.h>

enum wire_type { VARINT = 0, WITH_LENGTH = 2 };

void lp_message_varint(struct lp_message *message, uint64_t value) {
    for (; value >= 0x80; value >>= 7) *LP_APPEND(*message) = (uint8_t)(value | 0x80);
    *LP_APPEND(*message) = (uint8_t)value;
}

void lp_message_number(struct lp_message *message, unsigned field, uint64_t value) {
    if (!value) return;
    lp_message_varint(message, field << 3 | VARINT);
    lp_message_varint(message, value);
}

void lp_message_bytes(struct lp_message *message, unsigned field, const void *bytes, size_t size) {
    lp_message_varint(message, field << 3 | WITH_LENGTH);
    lp_message_varint(message, size);
    if (!size) return;
    size_t start = message->count;
    LP_AT(*message, start + size - 1);
    memcpy(message->items + start, bytes, size);
}

void lp_message_take(struct lp_message *message, unsigned field, struct lp_message *part) {
    lp_message_bytes(message, field, part->items, part->count);
    free(part->items);
    *part = (struct lp_message){0};
}
