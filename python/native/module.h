/* The functions of opscope._native, whose signatures are in _native.pyi, and what they share. The
 * package's Python checks every address and size before it comes here. */
#ifndef PYTHON_NATIVE_MODULE_H
#define PYTHON_NATIVE_MODULE_H

#define Py_LIMITED_API 0x030a0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>

/* Raises opscope.Error, and returns NULL. */
PyObject *fail(const char *message);

/* binding.c */
PyObject *native_bind(PyObject *module, PyObject *arguments);
PyObject *native_bind_packed(PyObject *module, PyObject *arguments);
PyObject *native_count(PyObject *module, PyObject *capsule);
PyObject *native_describe(PyObject *module, PyObject *arguments);
PyObject *native_matmul(PyObject *module, PyObject *arguments);

/* operations.c */
PyObject *native_add_library(PyObject *module, PyObject *folder);

/* attention.c */
PyObject *native_attention(PyObject *module, PyObject *arguments);

/* packed.c */
PyObject *native_describe_packed(PyObject *module, PyObject *arguments);
PyObject *native_rows(PyObject *module, PyObject *arguments);
PyObject *native_move(PyObject *module, PyObject *arguments);

/* quantize.c */
PyObject *native_quantize(PyObject *module, PyObject *arguments);

/* calibration.c */
PyObject *native_start_calibration(PyObject *module, PyObject *arguments);
PyObject *native_add_tokens(PyObject *module, PyObject *arguments);
PyObject *native_finish_calibration(PyObject *module, PyObject *arguments);

/* size_plan.c */
PyObject *native_start_size_plan(PyObject *module, PyObject *arguments);
PyObject *native_list_size_options(PyObject *module, PyObject *arguments);
PyObject *native_allocate_sizes(PyObject *module, PyObject *capsule);

/* tensors.c */
PyObject *native_adopt_tensors(PyObject *module, PyObject *capsule);

/* linear.c */
PyObject *native_linears(PyObject *module, PyObject *arguments);
PyObject *native_linear(PyObject *module, PyObject *const *arguments, Py_ssize_t count);

#endif
