/* Thins a message by its descriptor, and has protobuf-c unpack that. */
#include "weights/files/protobuf.h"

#include <string.h>

#include "weights/limits.h"

/* Room for any length within the limit. A varint may be padded. */
enum { LENGTH_BYTES = 4 };
_Static_assert(MAX_HEADER_BYTES < 1 << 7 * LENGTH_BYTES, "a length needs more bytes");

typedef struct {
    buffer_t bytes;
    size_t values;
} thinned_t;

static void thinned_free(thinned_t *thinned) {
    buffer_free(&thinned->bytes);
}

static status_t malformed(void) {
    return FAIL(BAD_INPUT, "it is truncated or corrupt; export or download it again");
}

static bool take(mapped_file_t *rest, size_t size, mapped_file_t *out) {
    if (size > rest->size)
        return false;
    *out = (mapped_file_t){rest->bytes, size};
    *rest = (mapped_file_t){rest->bytes + size, rest->size - size};
    return true;
}

bool protobuf_take_varint(mapped_file_t *rest, uint64_t *number) {
    mapped_file_t byte;
    *number = 0;
    for (unsigned shift = 0; shift < 64 && take(rest, 1, &byte); shift += 7) {
        *number |= (uint64_t)(*byte.bytes & 0x7f) << shift;
        if (*byte.bytes < 0x80)
            return true;
    }
    return false;
}

typedef struct {
    uint64_t number;
    bool has_length;
    mapped_file_t whole, content; /* only a field with a length has a content */
    size_t tag_size;
} field_t;

static bool take_field(mapped_file_t *rest, field_t *out) {
    const mapped_file_t before = *rest;
    uint64_t tag, number;
    if (!protobuf_take_varint(rest, &tag) || tag >> 3 == 0 || tag > UINT32_MAX)
        return false;
    *out = (field_t){tag >> 3, (tag & 7) == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED,
                     .tag_size = before.size - rest->size};
    bool is_whole = false;
    if (out->has_length)
        is_whole = protobuf_take_varint(rest, &number) && take(rest, number, &out->content);
    else if ((tag & 7) == PROTOBUF_C_WIRE_TYPE_VARINT)
        is_whole = protobuf_take_varint(rest, &number);
    else if ((tag & 7) == PROTOBUF_C_WIRE_TYPE_32BIT || (tag & 7) == PROTOBUF_C_WIRE_TYPE_64BIT)
        is_whole = take(rest, (tag & 7) == PROTOBUF_C_WIRE_TYPE_32BIT ? 4 : 8, &out->whole);
    out->whole = (mapped_file_t){before.bytes, before.size - rest->size};
    return is_whole;
}

static status_t append(thinned_t *out, const void *bytes, size_t size) {
    if (size > MAX_HEADER_BYTES - out->bytes.size)
        return FAIL(BAD_INPUT, "its graph is past the limit of %d bytes", MAX_HEADER_BYTES);
    buffer_append(&out->bytes, bytes, size);
    return buffer_status(&out->bytes);
}

static status_t thin_message(mapped_file_t rest, const ProtobufCMessageDescriptor *descriptor,
                             size_t depth, thinned_t *out);

/* Gives a message or a `bytes` field its new content, and then its new length. */
static status_t replace_content(const field_t *field, const ProtobufCFieldDescriptor *descriptor,
                                size_t depth, thinned_t *out) {
    TRY(append(out, field->whole.bytes, field->tag_size));
    TRY(append(out, (uint8_t[LENGTH_BYTES]){0}, LENGTH_BYTES));
    const size_t start = out->bytes.size;
    TRY(descriptor->type == PROTOBUF_C_TYPE_BYTES
            ? append(out, &field->content, sizeof field->content)
            : thin_message(field->content, descriptor->descriptor, depth + 1, out));
    uint8_t *digits = (uint8_t *)out->bytes.data + start - LENGTH_BYTES;
    for (size_t i = 0, length = out->bytes.size - start; i < LENGTH_BYTES; i++, length >>= 7)
        digits[i] = (uint8_t)((length & 0x7f) | (i + 1 < LENGTH_BYTES ? 0x80 : 0));
    return OK;
}

static status_t thin_field(const field_t *field, const ProtobufCFieldDescriptor *descriptor,
                           size_t depth, thinned_t *out) {
    const bool is_replaced =
        descriptor->type == PROTOBUF_C_TYPE_MESSAGE || descriptor->type == PROTOBUF_C_TYPE_BYTES;
    const bool is_packed = !is_replaced && descriptor->type != PROTOBUF_C_TYPE_STRING;
    if ((out->values += 1 + (is_packed ? field->content.size : 0)) > MAX_PROTOBUF_VALUES)
        return FAIL(BAD_INPUT, "its graph is past the limit of %d values", MAX_PROTOBUF_VALUES);
    if (!is_replaced)
        return append(out, field->whole.bytes, field->whole.size);
    return field->has_length ? replace_content(field, descriptor, depth, out) : malformed();
}

/* No writer repeats a field that is not a list, and merging them could take quadratic time. */
static status_t thin_message(mapped_file_t rest, const ProtobufCMessageDescriptor *descriptor,
                             size_t depth, thinned_t *out) {
    if (depth > MAX_NESTING_DEPTH)
        return FAIL(BAD_INPUT, "its graph is nested past the limit of %d levels",
                    MAX_NESTING_DEPTH);
    for (uint64_t seen = 0; rest.size;) {
        field_t field;
        if (!take_field(&rest, &field))
            return malformed();
        const ProtobufCFieldDescriptor *known =
            protobuf_c_message_descriptor_get_field(descriptor, (unsigned)field.number);
        if (!known)
            continue;
        const uint64_t bit = (uint64_t)1 << (known - descriptor->fields);
        if (seen & bit && known->label != PROTOBUF_C_LABEL_REPEATED)
            return malformed();
        seen |= bit;
        TRY(thin_field(&field, known, depth, out));
    }
    return OK;
}

status_t protobuf_unpack(const mapped_file_t *bytes, const ProtobufCMessageDescriptor *descriptor,
                         ProtobufCMessage **out) {
    SCOPED(thinned_free) thinned_t thinned = {0};
    TRY(thin_message(*bytes, descriptor, 0, &thinned));
    *out = protobuf_c_message_unpack(descriptor, NULL, thinned.bytes.size,
                                     (const uint8_t *)buffer_text(&thinned.bytes));
    return *out ? OK : malformed();
}

void protobuf_free(ProtobufCMessage **message) {
    if (*message)
        protobuf_c_message_free_unpacked(*message, NULL);
    *message = NULL;
}

mapped_file_t protobuf_bytes(ProtobufCBinaryData field) {
    mapped_file_t content = {0};
    if (field.len == sizeof content)
        memcpy(&content, field.data, sizeof content);
    return content;
}
