/* protobuf.h: builds messages in the wire format of Protocol Buffers. */
#ifndef LP_EXPORT_PROTOBUF_H
#define LP_EXPORT_PROTOBUF_H

#include <stdint.h>

#include "src/base/alloc.h"

/* Start it zeroed, and free `items`. */
struct lp_message {
    uint8_t *items;
    size_t count, capacity;
};

/* A number without a field, as an item of a packed list. */
void lp_message_varint(struct lp_message *message, uint64_t value);

/* Leaves out a 0, which is what readers assume. */
void lp_message_number(struct lp_message *message, unsigned field, uint64_t value);

void lp_message_bytes(struct lp_message *message, unsigned field, const void *bytes, size_t size);

/* Adds a message or a packed list, and frees it. */
void lp_message_take(struct lp_message *message, unsigned field, struct lp_message *part);

#endif
