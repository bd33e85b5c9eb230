/* Reads, checks and moves packed matrices. */
#include "python/native/packed.h"

#include <sys/mman.h>

#include "base/memory.h"
#include "libpack/opscope_pack.h"
#include "runtime/failure.h"
#include "runtime/panel_shape.h"

static const char *text_at(const packed_t *packed, uint64_t offset) {
    return weights_string(&packed->file, offset);
}

opscope_status packed_read(const void *bytes, size_t size, packed_t *out) {
    OPSCOPE_TRY(opscope_weights_read_directory(bytes, size, &out->file));
    const weights_record_t *record = out->file.records;
    if (out->file.count != 1 || strcmp(text_at(out, record->layout), PANEL_LAYOUT) != 0)
        return OPSCOPE_FAIL(OPSCOPE_UNSUPPORTED, "the weights are not one matrix in the layout %s",
                            PANEL_LAYOUT);
    out->matrix = (opscope_matrix){.size = sizeof out->matrix,
                                   .rows = record->rows,
                                   .cols = record->cols,
                                   .storage = text_at(out, record->storage),
                                   .weights = (char *)bytes + record->data_offset};
    return OPSCOPE_OK;
}

int as_packed(PyObject *memory, void *out) {
    opscope_buffer bytes = {0};
    size_t size;
    if (!PyArg_ParseTuple(memory, "kk", &bytes.handle, &size))
        return 0;
    return packed_read(bytes.pointer, size, out) == OPSCOPE_OK || fail(opscope_last_error());
}

const opscope_op *packed_operation(const packed_t *packed, opscope_type io_type) {
    const weights_record_t *record = packed->file.records;
    size_t weight_bytes;
    const opscope_op *op = shared_operation(&packed->matrix, text_at(packed, record->activations),
                                            io_type, &weight_bytes);
    if (op && weight_bytes != record->data_size)
        return OPSCOPE_FAIL(NULL, "the packed weights do not have the size of their shape");
    return op;
}

/* Reading a row checks the numbers of any outlier columns, by which kernels index X. */
static opscope_status check_weights(const packed_t *packed) {
    weights_file_t checked;
    OPSCOPE_TRY(opscope_weights_borrow(packed->file.bytes, packed->file.size, &checked));
    if (!packed_operation(packed, OPSCOPE_F32))
        return OPSCOPE_UNSUPPORTED;
    AUTO_FREE float *row = allocate(packed->matrix.cols, sizeof *row);
    return opscope_matrix_rows(&packed->matrix, NULL, 1, row);
}

PyObject *native_describe_packed(PyObject *Py_UNUSED(module), PyObject *arguments) {
    packed_t packed;
    int checks_weights;
    if (!PyArg_ParseTuple(arguments, "O&p", as_packed, &packed, &checks_weights))
        return NULL;
    if (checks_weights && check_weights(&packed) != OPSCOPE_OK)
        return fail(opscope_last_error());
    const weights_record_t *record = packed.file.records;
    return Py_BuildValue("kksss", packed.matrix.rows, packed.matrix.cols,
                         text_at(&packed, record->format), packed.matrix.storage,
                         text_at(&packed, record->activations));
}

PyObject *native_rows(PyObject *Py_UNUSED(module), PyObject *arguments) {
    packed_t packed;
    opscope_buffer rows = {0}, values = {0};
    size_t count, cols;
    if (!PyArg_ParseTuple(arguments, "O&kkkk", as_packed, &packed, &rows.handle, &count, &cols,
                          &values.handle))
        return NULL;
    if (cols != packed.matrix.cols)
        return fail("the packed rows are of another length");
    if (!packed_operation(&packed, OPSCOPE_F32)) /* which checks their size */
        return fail(opscope_last_error());
    PyThreadState *python = PyEval_SaveThread();
    const opscope_status status =
        opscope_matrix_rows(&packed.matrix, rows.pointer, count, (float *)values.pointer);
    PyEval_RestoreThread(python);
    return status == OPSCOPE_OK ? Py_NewRef(Py_None) : fail(opscope_last_error());
}

/* The source's whole pages are given up a step at a time, so a mapped file and its copy are never
 * both in memory. */
PyObject *native_move(PyObject *Py_UNUSED(module), PyObject *arguments) {
    enum { STEP_BYTES = 1 << 20 };
    opscope_buffer to = {0}, from = {0};
    size_t size;
    if (!PyArg_ParseTuple(arguments, "kkk", &to.handle, &from.handle, &size))
        return NULL;
    const size_t page = page_size();
    size_t dropped = round_up(from.handle, page) - from.handle;
    for (size_t done = 0; done < size;) {
        const size_t step = min_size(STEP_BYTES, size - done);
        memcpy((char *)to.pointer + done, (const char *)from.pointer + done, step);
        done += step;
        const size_t whole = done > dropped ? (done - dropped) / page * page : 0;
        madvise((char *)from.pointer + dropped, whole, MADV_DONTNEED);
        dropped += whole;
    }
    Py_RETURN_NONE;
}
