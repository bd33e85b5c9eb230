/* Chooses a tensor's format and activation type, by measured error and never by a timing. */
#ifndef PROBES_SELECT_CHOICE_H
#define PROBES_SELECT_CHOICE_H

#include "probes/select/calibration.h"
#include "weights/quantize/available_formats.h"

typedef struct {
    bool has_format, has_budget, has_activations;
    format_t format;
    double budget;
    activations_t activations;
    bool has_storage; /* which a size plan assigned, in place of a format or a budget */
    format_t storage;
    bool target_prefers_int8;
    bool estimates_all; /* even the candidates that are ruled out unseen, for a report of them */
    size_t available_format_count; /* if not 0, the choice is one of these */
    const available_format_t *available_formats;
    const available_format_list_t *candidates; /* if not NULL, the usual search tries no others */
} choice_options_t;

/* The result of trying one format candidate. */
typedef struct {
    char name[48];
    double bits;
    double error; /* NaN if it was not measured */
    bool estimated;
    char outcome[96];
} format_result_t;

typedef struct {
    format_t format;
    activations_t activations;
    double weight_error;
    quantization_error_t error; /* what the budget bounds */
    bool is_calibrated;         /* if so, `error` is of the outputs, whose rows are tokens */
    size_t fitted_tokens, held_out_tokens; /* of the calibration data */
    bool exact;
    bool kept; /* the checkpoint's own codes are kept, and nothing was quantized */
    char reason[208];
    char advice[160]; /* what a larger budget would save; may be empty */
    char remark[208]; /* a warning about a forced format; may be empty */
    size_t result_count;
    format_result_t *results;
} format_choice_t;

/* What the name "sparse24" means for weights that give no reason to differ. */
#define USUAL_SPARSE_FORMAT "sparse24-int8"

static inline double error_budget_of(const choice_options_t *options) {
    return options->has_budget ? options->budget : DEFAULT_ERROR_BUDGET;
}

/* Whether a checkpoint's own codes would be kept, whatever they are. */
static inline bool keeps_any_codes(const choice_options_t *options) {
    return !options->has_format && !options->has_budget && !options->has_storage &&
           !options->available_format_count;
}

/* `source` was opened with `calibration`, which may be NULL. Missing an explicit budget
 * is CHECK_FAILED. `tensor` is left empty if the choice is `kept`. */
status_t choose_format(quant_source_t *source, const calibration_t *calibration,
                       const choice_options_t *options, format_choice_t *out, encoded_t *tensor);
/* For a runtime with a kernel library of common formats. It takes what choose_format() would with
 * no library, if that is available, and otherwise chooses among the available formats. */
status_t choose_usual_or_available_format(quant_source_t *source, const calibration_t *calibration,
                                          const choice_options_t *options, format_choice_t *out,
                                          encoded_t *tensor);
void choice_free(format_choice_t *choice);

/* Quantizes again to a cached choice. `is_same` says whether that gave the recorded error. */
status_t choice_replay(quant_source_t *source, const format_choice_t *choice, encoded_t *tensor,
                       bool *is_same);

#endif
