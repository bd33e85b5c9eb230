/* Plain numbers that are read times a scale for their row and one for their column. */
#ifndef WEIGHTS_IMPORT_RESCALE_H
#define WEIGHTS_IMPORT_RESCALE_H

#include "weights/files/tensor_file.h"
#include "weights/rows.h"

typedef struct {
    row_reader stored;
    float *row_scales, *col_scales;
    scaled_view view;
} scaled_rows;

/* Every value starts out times `multiplier`. */
status scaled_rows_create(const row_reader *stored, float multiplier, scaled_rows *out);
void scaled_rows_free(scaled_rows *rows);

/* PyTorch's weight normalization: the whole, or else each row or each column, is scaled to have its
 * magnitude as its norm. `magnitudes` lie along the rows or columns of the tensor as it is stored.
 */
status scaled_rows_normalize(scaled_rows *rows, const stored_tensor *magnitudes,
                             bool is_transposed);

/* `rows` must outlive the reader. */
row_reader scaled_rows_reader(scaled_rows *rows);

#endif
