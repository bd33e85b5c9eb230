/* Quantizes a host's floats to a format that its kernel libraries have plans for, and packs them
 * for the CPU. Parallel loops run on the calling thread's executor; see run_with_options(). */
#ifndef INTEGRATIONS_PACKING_H
#define INTEGRATIONS_PACKING_H

#include "integrations/libraries.h"
#include "libpack/opscope_pack.h"
#include "libpack/packer.h"
#include "probes/select/choice.h"

typedef struct {
    format_t storage;
    activations_t activations;
    buffer_t bytes; /* in panel_packer's layout, at any alignment */
} packed_matrix_t;

void packed_matrix_free(packed_matrix_t *matrix);

/* The CPU's formats in library number `first` and those after it. A shape of 0 x 0 takes all. */
status_t libraries_list_formats(const library_list_t *libraries, size_t first, size_t rows,
                                size_t cols, plan_formats_t *out);

/* Those that floats can be quantized to with these options. Only a named format may need a tuned
 * library, so that by default the weights run anywhere. */
status_t libraries_list_choices(const library_list_t *libraries, size_t rows, size_t cols,
                                const choice_options_t *options, available_format_list_t *out);

typedef struct {
    size_t rows, cols; /* N and K */
    opscope_floats floats;
    const calibration_t *calibration; /* may be NULL */
    /* Without calibration data: if X comes from a normalization, its K gains. May be NULL. */
    const float *input_gains;
} float_matrix_t;

/* Chooses among those as choose_usual_or_available_format() does; the available formats of
 * `options` are not read. BAD_INPUT says that the floats are not finite, UNAVAILABLE that the named
 * format has no plan, and CHECK_FAILED that the budget is missed. The caller frees both results,
 * even after a failure. */
status_t pack_floats_for(const library_list_t *libraries, const float_matrix_t *matrix,
                         const choice_options_t *options, format_choice_t *choice,
                         packed_matrix_t *out);

#endif
