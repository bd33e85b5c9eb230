/* What the long calls that read a matrix of floats share: quantizing, calibrating and sizing. */
#ifndef PYTHON_NATIVE_WORK_H
#define PYTHON_NATIVE_WORK_H

#include "python/native/module.h"

#include "integrations/packing.h"

/* For PyArg_ParseTuple's O&. It fills a float_matrix_t from _native.pyi's Floats. */
int parse_floats(PyObject *floats, void *matrix);

/* Likewise, a `calibration_t *` from a Calibration, or NULL from None. */
int parse_calibration(PyObject *capsule, void *pointer);

/* Runs `work` without the interpreter's lock, on that many of OpenMP's threads, or with 0 on the
 * package's pool. False means that an exception is set. */
bool run_unlocked(unsigned openmp_threads, status_t (*work)(void *context), void *context);

#endif
