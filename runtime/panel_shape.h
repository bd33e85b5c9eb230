/* Works out where the sections of a CPU's packed matrix are. weights/layout/panels.h draws them.
 * The packer, the generator and the binding of open plans all go by this. */
#ifndef RUNTIME_PANEL_SHAPE_H
#define RUNTIME_PANEL_SHAPE_H

#include "runtime/opscope_table.h"

#define PANEL_LAYOUT "panels2"
enum { PANEL_N = 16, LINE_BYTES = 64 };

static inline uint64_t opscope_divide_up(uint64_t count, uint64_t unit) {
    return count / unit + (count % unit != 0);
}

/* Adds whole lines to `*size`, and returns where they begin. */
static inline uint64_t opscope_reserve_lines(uint64_t *size, uint64_t bytes) {
    const uint64_t start = *size;
    *size += opscope_divide_up(bytes, LINE_BYTES) * LINE_BYTES;
    return start;
}

static inline struct opscope_shape opscope_panel_shape(const opscope_panel_format *format,
                                                       uint64_t n, uint64_t k) {
    struct opscope_shape out = {.n = n,
                                .k = k,
                                .panels = opscope_divide_up(n, PANEL_N),
                                .blocks = opscope_divide_up(k, format->block_k)};
    const uint64_t padded_k = out.blocks * format->block_k;
    if (format->scale_bytes)
        out.groups = format->group_k ? opscope_divide_up(padded_k, format->group_k) : 1;
    if (format->super_block_k)
        out.super_blocks = opscope_divide_up(k, format->super_block_k);

    const uint64_t scales = out.panels * out.groups * PANEL_N;
    const uint64_t super_bytes = out.panels * out.super_blocks * PANEL_N * sizeof(uint16_t);
    const uint64_t padding_blocks = -padded_k % format->readable_k / format->block_k;
    uint64_t *size = &out.size;
    out.tables_at = opscope_reserve_lines(size, format->shared_table_bytes +
                                                    out.panels * format->panel_table_bytes);
    out.gather_indices_at = opscope_reserve_lines(size, k * format->gather_index_bytes);
    out.column_scales_at = opscope_reserve_lines(size, k * format->column_scale_bytes);
    out.scales_at = opscope_reserve_lines(size, scales * format->scale_bytes);
    out.offsets_at = opscope_reserve_lines(size, scales * format->offset_bytes);
    out.super_scales_at = opscope_reserve_lines(size, super_bytes);
    out.super_offsets_at = opscope_reserve_lines(size, format->offset_bytes ? super_bytes : 0);
    out.codes_at = opscope_reserve_lines(size, (out.panels * out.blocks + padding_blocks) *
                                                   format->block_bytes);
    return out;
}

#endif
