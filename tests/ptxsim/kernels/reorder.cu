// For the host: CUTLASS's own reordering of row-major sparse metadata.
#include <cutlass/gemm_coord.h>
#include <cutlass/layout/matrix.h>
#include <cutlass/util/host_reorder.h>

template <class Word> static void reorder(Word *to, Word *from, int rows, int columns) {
    using Plain = cutlass::layout::RowMajor;
    using Stored = cutlass::layout::ColumnMajorInterleaved<2>;
    cutlass::reorder_meta(cutlass::TensorRef<Word, Stored>(to, Stored::packed({rows, columns})),
                          cutlass::TensorRef<Word, Plain>(from, Plain::packed({rows, columns})),
                          {rows, 0, columns});
}

extern "C" void reorder_16(uint16_t *to, uint16_t *from, int rows, int columns) {
    reorder(to, from, rows, columns);
}

extern "C" void reorder_32(uint32_t *to, uint32_t *from, int rows, int columns) {
    reorder(to, from, rows, columns);
}
