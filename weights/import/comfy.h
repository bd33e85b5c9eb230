/* ComfyUI describes each quantized layer in JSON: in a tensor of its module, or in the header. */
#ifndef WEIGHTS_IMPORT_COMFY_H
#define WEIGHTS_IMPORT_COMFY_H

#include "weights/import/catalog.h"

#define COMFY_TENSOR "comfy_quant"
#define COMFY_HEADER_KEY "_quantization_metadata"

/* Refuses the layers that are described as anything but plain fp8 or int8. That replaces an earlier
 * refusal, which could only tell that the shapes did not fit. */
status_t validate_comfy_layers(catalog_t *catalog);

#endif
