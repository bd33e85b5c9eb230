/* Stage 7: writes the bundle, in a staging folder that replaces the destination once it is whole.
 */
#ifndef PIPELINE_STAGES_WRITE_H
#define PIPELINE_STAGES_WRITE_H

#include "bundle/staging.h"
#include "pipeline/result.h"
#include "pipeline/stages/pack.h"

/* It starts as zeros, and must not be moved. */
typedef struct {
    staging_t staging;
    bool has_weights;
    weights_writer_t weights;
} bundle_writer_t;

/* Also checks the destination and the programs that finishing needs: now, not after hours of
 * tuning. */
status_t bundle_writer_open(const bundle_result_t *bundle, bundle_writer_t *out);
void bundle_writer_free(bundle_writer_t *writer);

/* Appends one tensor to the weights file, so that memory need hold only one. A kernel library has
 * no such file. */
status_t stage_write(bundle_writer_t *writer, const packed_weights_t *packed);

/* Links the kernel library, writes the manifest, and swaps the bundle in. */
status_t bundle_writer_finish(bundle_writer_t *writer, const request_list_t *requests,
                              const kernel_library_t *library, const pipeline_result_t *result);

/* Whether the destination already holds what this run would write. If so, the result's output
 * errors are filled in from its manifest. */
bool reuse_bundle(const request_list_t *requests, pipeline_result_t *result);

#endif
