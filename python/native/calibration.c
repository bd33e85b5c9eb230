/* Sums a layer's inputs as a model runs. The caller keeps two threads from sharing one at once. */
#include "python/native/work.h"

#include "libpack/sources.h"

static const char capsule_name[] = "opscope.Calibration";

int parse_calibration(PyObject *capsule, void *pointer) {
    calibration_t **out = pointer;
    *out = capsule == Py_None ? NULL : PyCapsule_GetPointer(capsule, capsule_name);
    return *out || capsule == Py_None;
}

static void destroy(PyObject *capsule) {
    calibration_t *calibration = PyCapsule_GetPointer(capsule, capsule_name);
    calibration_free(calibration);
    free(calibration);
}

PyObject *native_start_calibration(PyObject *Py_UNUSED(module), PyObject *arguments) {
    size_t cols;
    const char *lapack;
    if (!PyArg_ParseTuple(arguments, "ky", &cols, &lapack))
        return NULL;
    calibration_t *calibration;
    if (linear_algebra_borrow(lapack) != OK || ALLOCATE(calibration, 1) != OK)
        return fail(failure_message());
    PyObject *capsule = PyCapsule_New(calibration, capsule_name, destroy);
    if (!capsule) {
        free(calibration);
        return NULL;
    }
    if (calibration_create(cols, false, calibration) == OK)
        return capsule;
    Py_DECREF(capsule);
    return fail(failure_message());
}

typedef struct {
    calibration_t *calibration;
    float_matrix_t tokens;
} addition_t;

static status_t add(void *context) {
    const addition_t *addition = context;
    const float_matrix_t *tokens = &addition->tokens;
    stored_floats_t stored;
    row_reader_t rows;
    TRY(open_floats(tokens->rows, tokens->cols, &tokens->floats, &stored, &rows));
    return calibration_add(addition->calibration, &rows);
}

PyObject *native_add_tokens(PyObject *Py_UNUSED(module), PyObject *arguments) {
    addition_t addition = {0};
    unsigned openmp_threads;
    if (!PyArg_ParseTuple(arguments, "O&O&I", parse_calibration, &addition.calibration,
                          parse_floats, &addition.tokens, &openmp_threads) ||
        !run_unlocked(openmp_threads, add, &addition))
        return NULL;
    Py_RETURN_NONE;
}

static status_t finish(void *calibration) {
    return calibration_finish(calibration);
}

PyObject *native_finish_calibration(PyObject *Py_UNUSED(module), PyObject *arguments) {
    calibration_t *calibration;
    unsigned openmp_threads;
    if (!PyArg_ParseTuple(arguments, "O&I", parse_calibration, &calibration, &openmp_threads) ||
        (calibration->token_count && !run_unlocked(openmp_threads, finish, calibration)))
        return NULL;
    return PyLong_FromSize_t(calibration->token_count);
}
