/* Packs and unpacks whole tensors, part by part, in any layout. */
#include "weights/layout/packer.h"

#include <string.h>

size_t packed_size(const packer_t *packer, const format_t *format, size_t n, size_t k) {
    part_shape_t parts[MAX_PARTS];
    size_t size = 0;
    for (size_t i = format_parts(format, n, k, parts); i-- > 0;)
        size += packer->part_size(&parts[i]);
    return size;
}

status_t check_gather_indices(const encoded_t *tensor) {
    const part_t *last = &tensor->parts[tensor->part_count - 1]; /* no other is ever gathered */
    for (size_t i = 0; last->gather_indices && i < last->shape.k; i++)
        if (last->gather_indices[i] >= last->shape.input_k)
            return FAIL(BAD_INPUT, "the packed weights name a column that does not exist");
    return OK;
}

static status_t transfer_tensor(const packer_t *packer, bool packing, const encoded_t *tensor,
                                uint8_t *bytes) {
    for (const part_t *part = tensor->parts; part < tensor->parts + tensor->part_count; part++) {
        TRY(packer->transfer_part(packing, part, bytes));
        bytes += packer->part_size(&part->shape);
    }
    return OK;
}

status_t pack_into(const packer_t *packer, const encoded_t *tensor, uint8_t *bytes) {
    return transfer_tensor(packer, true, tensor, bytes);
}

status_t pack_tensor(const packer_t *packer, const encoded_t *tensor, buffer_t *out) {
    buffer_clear(out);
    uint8_t *bytes =
        buffer_extend(out, packed_size(packer, &tensor->format, tensor->rows, tensor->cols));
    TRY(buffer_status(out));
    return pack_into(packer, tensor, memset(bytes, 0, out->size));
}

status_t unpack_tensor(const packer_t *packer, const uint8_t *bytes, encoded_t *tensor) {
    TRY(transfer_tensor(packer, false, tensor, (uint8_t *)bytes));
    return check_gather_indices(tensor);
}

status_t packer_find(const char *layout, const packer_t **packer) {
    static const packer_t *const packers[] = {&panel_packer, &fragment_packer, &strip_packer, NULL};
    for (size_t i = 0; packers[i]; i++) {
        *packer = packers[i];
        if (strcmp(packers[i]->layout, layout) == 0)
            return OK;
    }
    return FAIL(BAD_INPUT, "the layout '%s' is unknown to this version; upgrade it", layout);
}
