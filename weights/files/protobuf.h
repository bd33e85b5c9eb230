/* Protocol buffers from untrusted files. protobuf-c copies every field, known or not, and recurses
 * as deep as it is led. So it is given a thinned copy of the message, which is within the limits,
 * has no unknown fields, and holds for each `bytes` field only where that lies in the file. */
#ifndef WEIGHTS_FILES_PROTOBUF_H
#define WEIGHTS_FILES_PROTOBUF_H

#include <protobuf-c/protobuf-c.h>

#include "base/files.h"

/* `bytes` must outlive the message. */
status_t protobuf_unpack(const mapped_file_t *bytes, const ProtobufCMessageDescriptor *descriptor,
                         ProtobufCMessage **out);
void protobuf_free(ProtobufCMessage **message);

/* The content of a `bytes` field; no bytes if it is absent. */
mapped_file_t protobuf_bytes(ProtobufCBinaryData field);

/* Takes a varint from the front. False if there is no whole one. */
bool protobuf_take_varint(mapped_file_t *rest, uint64_t *number);

#endif
