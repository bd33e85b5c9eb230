/* opscope._native: its table of functions, and its exception. */
#include "python/native/module.h"

#include "python/native/threads.h"

static PyObject *error_type;

/* A message may quote a path, or be cut short within a character. */
PyObject *fail(const char *message) {
    PyObject *text = PyUnicode_DecodeUTF8(message, (Py_ssize_t)strlen(message), "replace");
    if (text)
        PyErr_SetObject(error_type, text);
    Py_XDECREF(text);
    return NULL;
}

static PyObject *adopt_openmp(PyObject *Py_UNUSED(module), PyObject *path) {
    const char *library = PyBytes_AsString(path);
    if (!library)
        return NULL;
    openmp_adopt(library);
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"add_library", native_add_library, METH_O, NULL},
    {"add_tokens", native_add_tokens, METH_VARARGS, NULL},
    {"adopt_openmp", adopt_openmp, METH_O, NULL},
    {"adopt_tensors", native_adopt_tensors, METH_O, NULL},
    {"allocate_sizes", native_allocate_sizes, METH_O, NULL},
    {"attention", native_attention, METH_VARARGS, NULL},
    {"bind", native_bind, METH_VARARGS, NULL},
    {"bind_packed", native_bind_packed, METH_VARARGS, NULL},
    {"count", native_count, METH_O, NULL},
    {"describe", native_describe, METH_VARARGS, NULL},
    {"describe_packed", native_describe_packed, METH_VARARGS, NULL},
    {"finish_calibration", native_finish_calibration, METH_VARARGS, NULL},
    {"linear", (PyCFunction)(void (*)(void))native_linear, METH_FASTCALL, NULL},
    {"linears", native_linears, METH_VARARGS, NULL},
    {"list_size_options", native_list_size_options, METH_VARARGS, NULL},
    {"matmul", native_matmul, METH_VARARGS, NULL},
    {"move", native_move, METH_VARARGS, NULL},
    {"quantize", native_quantize, METH_VARARGS, NULL},
    {"rows", native_rows, METH_VARARGS, NULL},
    {"start_calibration", native_start_calibration, METH_VARARGS, NULL},
    {"start_size_plan", native_start_size_plan, METH_VARARGS, NULL},
    {0}};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "opscope._native", .m_size = -1,
                                 .m_methods = methods};

PyMODINIT_FUNC PyInit__native(void) {
    if (threads_watch_forks() != 0)
        return PyErr_NoMemory();
    error_type = PyErr_NewExceptionWithDoc(
        "opscope.Error", "libopscope failed, or the weights cannot do what was asked of them.",
        PyExc_RuntimeError, NULL);
    PyObject *module = error_type ? PyModule_Create(&definition) : NULL;
    if (module && PyModule_AddObjectRef(module, "Error", error_type) != 0)
        Py_CLEAR(module);
    return module;
}
