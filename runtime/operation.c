/* Operations on weights that are in the caller's own memory. */
#include <stdio.h>
#include <stdlib.h>

#include "runtime/panel_shape.h"
#include "runtime/plans.h"
#include "runtime/sized.h"

enum { MAX_NAME_LENGTH = 127 };

typedef struct {
    opscope_op op; /* first, so that it can be freed */
    opscope_session session;
    char format[MAX_NAME_LENGTH + 1];
} owned_op_t;

static bool is_name(const char *text) {
    return text[0] && strlen(text) <= MAX_NAME_LENGTH && !strpbrk(text, " *");
}

static opscope_status check_request(const opscope_matrix *matrix, const opscope_op_options *options,
                                    const opscope_device *device) {
    if (!matrix->storage || !is_name(matrix->storage) ||
        (options->activations && !is_name(options->activations)))
        return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT,
                            "`storage` must be a name such as int4-g32, and `activations` NULL or "
                            "one such as int8");
    if ((uintptr_t)matrix->weights % WEIGHTS_ALIGNMENT)
        return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT, "the weights must begin at a multiple of %d",
                            WEIGHTS_ALIGNMENT);
    if (device->target != OPSCOPE_CPU)
        return OPSCOPE_FAIL(OPSCOPE_UNSUPPORTED,
                            "opscope_op_create is for the CPU; for a GPU, use opscope_open_memory");
    for (size_t i = 0; i < options->library_count; i++) {
        if (!options->libraries || !options->libraries[i])
            return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT, "kernel library %zu is null", i);
        OPSCOPE_TRY(opscope_check_table(options->libraries[i]));
    }
    return OPSCOPE_OK;
}

static opscope_status set_up_op(const opscope_matrix *matrix, const opscope_op_options *options,
                                const opscope_device *device, owned_op_t *out) {
    OPSCOPE_TRY(opscope_session_open(device, NULL, &out->session));
    memcpy(out->format, matrix->storage, strcspn(matrix->storage, ","));
    out->op = (opscope_op){.session = &out->session,
                           .weights = matrix->weights,
                           .n = matrix->rows,
                           .k = matrix->cols,
                           .threads = out->session.threads,
                           .lacks_weights = !matrix->weights,
                           .later_matrices = matrix->count ? matrix->count - 1 : 0,
                           .name = "",
                           .format = out->format};
    char signature[3 * MAX_NAME_LENGTH];
    snprintf(signature, sizeof signature, PANEL_LAYOUT " %s %zux%zu %s", matrix->storage,
             matrix->rows, matrix->cols, options->activations ? options->activations : "");
    const plan_query_t query = {options->libraries, options->library_count, signature, device,
                                options->indexes_rows ? OPSCOPE_STEP_INDEXES_ROWS : 0};
    OPSCOPE_TRY(opscope_choose_plans(&query, &out->op));
    return opscope_load_kernels(&out->op);
}

opscope_status opscope_op_create(const opscope_matrix *caller_matrix,
                                 const opscope_op_options *caller_options, opscope_op **op) {
    if (op)
        *op = NULL;
    if (!caller_matrix || !caller_options || !op)
        return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT, "opscope_op_create was given a null pointer");
    opscope_matrix matrix;
    opscope_op_options options;
    opscope_device device = {0};
    OPSCOPE_TRY(read_sized(&matrix, sizeof matrix, caller_matrix,
                           SIZE_THROUGH(opscope_matrix, weights), "opscope_matrix"));
    OPSCOPE_TRY(read_sized(&options, sizeof options, caller_options,
                           SIZE_THROUGH(opscope_op_options, indexes_rows), "opscope_op_options"));
    if (options.device)
        OPSCOPE_TRY(read_sized(&device, sizeof device, options.device,
                               SIZE_THROUGH(opscope_device, arch), "opscope_device"));
    OPSCOPE_TRY(check_request(&matrix, &options, &device));

    owned_op_t *owned = calloc(1, sizeof *owned);
    if (!owned)
        return OPSCOPE_FAIL(OPSCOPE_SYSTEM_ERROR, "out of memory");
    const opscope_status status = set_up_op(&matrix, &options, &device, owned);
    if (status == OPSCOPE_OK)
        *op = &owned->op;
    else
        opscope_op_destroy(&owned->op);
    return status;
}

void opscope_op_destroy(opscope_op *op) {
    if (!op)
        return;
    opscope_unload_kernels(op);
    opscope_session_close(&((owned_op_t *)op)->session);
    free(op);
}
