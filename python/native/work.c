/* Reads the arguments of long calls, and runs them on the caller's threads. */
#include "python/native/work.h"

#include "libpack/calls.h"
#include "python/native/runtime.h"

int parse_floats(PyObject *floats, void *matrix) {
    float_matrix_t *out = matrix;
    opscope_buffer values = {0};
    const int is_parsed =
        PyArg_ParseTuple(floats, "(kk)(kk)Ik", &values.handle, &out->floats.stride, &out->rows,
                         &out->cols, &out->floats.type, &out->floats.transposed);
    out->floats.values = values.pointer;
    return is_parsed;
}

bool run_unlocked(unsigned openmp_threads, status_t (*work)(void *context), void *context) {
    opscope_args threads = {0};
    if (runtime_choose_threads(&own_runtime, &openmp_threads, &threads) != OPSCOPE_OK)
        return fail(opscope_last_error());
    const opscope_pack_options options = {.parallel_for = threads.parallel_for,
                                          .parallel_context = threads.parallel_context};
    PyThreadState *python = PyEval_SaveThread();
    const status_t status = run_with_options(&options, work, context);
    PyEval_RestoreThread(python);
    return status == OK || fail(failure_message());
}
