/* Shares a size limit among a model's weights, each of which becomes a file of its own. */
#include "python/native/work.h"

#include "libpack/sources.h"
#include "probes/select/size_options.h"
#include "python/native/packed.h"
#include "weights/formats/names.h"

static const char capsule_name[] = "opscope.SizePlan";

/* The capsule's context is the tuple of tensors, whose names the plan points into. */
static void destroy(PyObject *capsule) {
    size_plan_t *plan = PyCapsule_GetPointer(capsule, capsule_name);
    size_plan_free(plan);
    free(plan);
    Py_XDECREF((PyObject *)PyCapsule_GetContext(capsule));
}

static bool describe_tensors(const char *limit_text, PyObject *tensors, size_plan_t *plan) {
    size_limit_t limit;
    if (size_limit_parse(limit_text, &limit) != OK ||
        size_plan_create((size_t)PyTuple_Size(tensors), limit, plan) != OK)
        return fail(failure_message());
    for (size_t i = 0; i < plan->count; i++) {
        planned_tensor_t *tensor = &plan->tensors[i];
        if (!PyArg_ParseTuple(PyTuple_GetItem(tensors, (Py_ssize_t)i), "s(kk)I", &tensor->name,
                              &tensor->rows, &tensor->cols, &tensor->role))
            return false;
    }
    plan->packers[0] = &panel_packer;
    plan->has_file_per_tensor = true;
    size_plan_begin(plan);
    return true;
}

PyObject *native_start_size_plan(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *limit_text;
    PyObject *tensors;
    if (!PyArg_ParseTuple(arguments, "sO!", &limit_text, &PyTuple_Type, &tensors))
        return NULL;
    size_plan_t *plan;
    if (ALLOCATE(plan, 1) != OK)
        return PyErr_NoMemory();
    PyObject *capsule = PyCapsule_New(plan, capsule_name, destroy);
    if (!capsule) {
        free(plan);
        return NULL;
    }
    PyCapsule_SetContext(capsule, Py_NewRef(tensors));
    if (!describe_tensors(limit_text, tensors, plan))
        Py_CLEAR(capsule);
    return capsule;
}

static int parse_plan(PyObject *capsule, void *pointer) {
    return (*(size_plan_t **)pointer = PyCapsule_GetPointer(capsule, capsule_name)) != NULL;
}

typedef struct {
    size_plan_t *plan;
    size_t index;
    float_matrix_t matrix;
    int will_be_calibrated;
    library_list_t libraries;
} listing_t;

static status_t list_options(void *context) {
    const listing_t *listing = context;
    const float_matrix_t *matrix = &listing->matrix;
    choice_options_t options = {.target_prefers_int8 = true};
    SCOPED(available_format_list_free) available_format_list_t available = {0};
    TRY(require_shape_within_limits(matrix->rows, matrix->cols));
    TRY(libraries_list_choices(&listing->libraries, matrix->rows, matrix->cols, &options,
                               &available));
    options.available_formats = available.items;
    options.available_format_count = available.count;
    stored_floats_t stored;
    row_reader_t weights;
    TRY(open_floats(matrix->rows, matrix->cols, &matrix->floats, &stored, &weights));
    SCOPED(quant_source_free) quant_source_t source = {0};
    TRY(calibrated_source_open(&weights, matrix->calibration, &source));
    const size_inputs_t inputs = {&source, matrix->calibration, listing->will_be_calibrated,
                                  &options};
    return list_size_options(listing->plan, &inputs, &listing->plan->tensors[listing->index]);
}

PyObject *native_list_size_options(PyObject *Py_UNUSED(module), PyObject *arguments) {
    listing_t listing = {.libraries = *kernel_libraries()};
    double sensitivity;
    unsigned openmp_threads;
    if (!PyArg_ParseTuple(arguments, "O&kO&O&pdI", parse_plan, &listing.plan, &listing.index,
                          parse_floats, &listing.matrix, parse_calibration,
                          &listing.matrix.calibration, &listing.will_be_calibrated, &sensitivity,
                          &openmp_threads) ||
        !run_unlocked(openmp_threads, list_options, &listing))
        return NULL;
    listing.plan->tensors[listing.index].sensitivity = sensitivity;
    Py_RETURN_NONE;
}

PyObject *native_allocate_sizes(PyObject *Py_UNUSED(module), PyObject *capsule) {
    size_plan_t *plan;
    if (!parse_plan(capsule, &plan))
        return NULL;
    if (size_plan_allocate(plan) != OK)
        return fail(failure_message());
    PyObject *storages = PyList_New((Py_ssize_t)plan->count);
    for (size_t i = 0; storages && i < plan->count; i++) {
        PyObject *name =
            PyUnicode_FromString(format_storage_name(&plan->tensors[i].chosen.storage).text);
        if (!name || PyList_SetItem(storages, (Py_ssize_t)i, name) != 0)
            Py_CLEAR(storages);
    }
    return storages;
}
