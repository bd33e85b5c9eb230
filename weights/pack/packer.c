/* What all packers share. */
#include "weights/pack/packer.h"

#include <string.h>

status pack_tensor(const packer *how, const encoded *tensor, buffer *out) {
    buffer_clear(out);
    uint8_t *bytes = buffer_extend(out, how->size(&tensor->format, tensor->rows, tensor->cols));
    TRY(buffer_status(out));
    return how->pack(tensor, memset(bytes, 0, out->size));
}

short_name weights_signature(const packer *how, const format *subject, size_t rows, size_t cols,
                             const activations *rounding) {
    short_name signature = {0};
    name_append(&signature, "%s %s %zux%zu %s", how->layout, format_storage_name(subject).text,
                rows, cols, activations_name(rounding).text);
    return signature;
}
