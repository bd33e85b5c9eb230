/* Importers of MXFP4 and NVFP4, for the quantization methods that store them alike. */
#ifndef WEIGHTS_IMPORT_FP4_H
#define WEIGHTS_IMPORT_FP4_H

#include "weights/import/layer.h"

/* The layer's tensors. Only NVFP4 may have a global scale, which multiplies unless params.factor is
 * SCALES_DIVIDE. Its scales may be E4M3 that is stored as plain bytes. */
enum { FP4_CODES, FP4_SCALES, FP4_GLOBAL_SCALE, FP4_TENSOR_COUNT };

layer_importer_t import_mxfp4, import_nvfp4;

/* Copies codes of `bits` bits that are packed along the rows, low bits first, and a scale for each
 * of the encoding's groups. */
status_t import_packed_rows(const layer_t *layer, size_t bits, encoding_t encoding, encoded_t *out);

#endif
