/* What all packers share. */
#include "weights/layout/packer.h"

#include <string.h>

size_t packed_size(const packer_t *how, const format_t *subject, size_t rows, size_t cols) {
    part_shape_t parts[MAX_PARTS];
    size_t size = 0;
    for (size_t i = format_parts(subject, rows, cols, parts); i-- > 0;)
        size += how->part_size(&parts[i]);
    return size;
}

/* Kernels index X by the gathered columns, so those from a file must be in range. */
static status_t check_unpacked_columns(const encoded_t *tensor) {
    const part_t *last = &tensor->parts[tensor->part_count - 1]; /* no other is ever gathered */
    for (size_t i = 0; last->gather_indices && i < last->shape.k; i++)
        if (last->gather_indices[i] >= last->shape.input_k)
            return FAIL(BAD_INPUT, "the packed weights name a column that does not exist");
    return OK;
}

static status_t move_tensor(const packer_t *how, bool packing, const encoded_t *tensor,
                            uint8_t *bytes) {
    for (const part_t *each = tensor->parts; each < tensor->parts + tensor->part_count; each++) {
        TRY(how->transfer_part(packing, each, bytes));
        bytes += how->part_size(&each->shape);
    }
    return OK;
}

status_t pack_into(const packer_t *how, const encoded_t *tensor, uint8_t *bytes) {
    return move_tensor(how, true, tensor, bytes);
}

status_t pack_tensor(const packer_t *how, const encoded_t *tensor, buffer_t *out) {
    buffer_clear(out);
    uint8_t *bytes =
        buffer_extend(out, packed_size(how, &tensor->format, tensor->rows, tensor->cols));
    TRY(buffer_status(out));
    return pack_into(how, tensor, memset(bytes, 0, out->size));
}

status_t unpack_tensor(const packer_t *how, const uint8_t *bytes, encoded_t *tensor) {
    TRY(move_tensor(how, false, tensor, (uint8_t *)bytes));
    return check_unpacked_columns(tensor);
}

status_t packer_find(const char *layout, const packer_t **how) {
    static const packer_t *const packers[] = {&panel_packer, &fragment_packer, &strip_packer, NULL};
    for (size_t i = 0; packers[i]; i++) {
        *how = packers[i];
        if (strcmp(packers[i]->layout, layout) == 0)
            return OK;
    }
    return FAIL(BAD_INPUT, "the layout '%s' is unknown to this version; upgrade it", layout);
}
