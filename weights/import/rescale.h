/* Plain numbers that are read times a scale for their row and one for their column. */
#ifndef WEIGHTS_IMPORT_RESCALE_H
#define WEIGHTS_IMPORT_RESCALE_H

#include "weights/files/tensor_file.h"
#include "weights/row_reader.h"

typedef struct {
    row_reader_t stored;
    float *row_scales, *col_scales;
    scaled_view_t view;
} scaled_rows_t;

/* Every value starts out times `multiplier`. */
status_t scaled_rows_create(const row_reader_t *stored, float multiplier, scaled_rows_t *out);
void scaled_rows_free(scaled_rows_t *rows);

/* PyTorch's weight normalization: the whole, or else each row or each column, is scaled to have its
 * magnitude as its norm. `magnitudes` lie along the rows or columns of the tensor as it is stored.
 */
status_t scaled_rows_normalize(scaled_rows_t *rows, const stored_tensor_t *magnitudes,
                               bool is_transposed);

/* `rows` must outlive the reader. */
row_reader_t scaled_rows_reader(scaled_rows_t *rows);

#endif
