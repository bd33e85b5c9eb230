/* Chooses a format for a matrix of floats, and packs it as packed.h describes. */
#include "python/native/packed.h"

#include "python/native/work.h"
#include "weights/formats/names.h"
#include "weights/layout/packed_file.h"

typedef struct {
    weights_writer_t writer; /* first, so that its callback can cast back to the job */
    float_matrix_t matrix;
    const char *format_name, *storage_name;
    library_list_t libraries;
    choice_options_t options;
    format_choice_t choice;
    buffer_t file;
} job_t;

static void job_free(job_t *job) {
    free(job->writer.written);
    choice_free(&job->choice);
    buffer_free(&job->file);
}

static status_t write_to_buffer(weights_writer_t *writer, size_t offset, const void *bytes,
                                size_t size) {
    buffer_t *file = &((job_t *)writer)->file;
    const size_t old_size = file->size;
    if (offset + size > old_size)
        buffer_extend(file, offset + size - old_size);
    TRY(buffer_status(file));
    if (offset > old_size)
        memset(file->data + old_size, 0, offset - old_size);
    memcpy(file->data + offset, bytes, size);
    return OK;
}

static status_t choose_and_pack(void *context) {
    job_t *job = context;
    choice_options_t *options = &job->options;
    options->has_format = job->format_name;
    options->has_storage = job->storage_name;
    options->has_budget = options->budget >= 0;
    if (options->has_format)
        TRY(format_parse(job->format_name, &options->format));
    if (options->has_storage)
        TRY(format_parse_storage(job->storage_name, &options->storage));
    SCOPED(packed_matrix_free) packed_matrix_t packed = {0};
    TRY(pack_floats_for(&job->libraries, &job->matrix, options, &job->choice, &packed));
    const packed_tensor_t record = {.name = "weight",
                                    .packer = &panel_packer,
                                    .format = packed.storage,
                                    .n = job->matrix.rows,
                                    .k = job->matrix.cols,
                                    .activations = packed.activations};
    TRY(weights_writer_add(&job->writer, &record, packed.bytes.data, packed.bytes.size));
    buffer_free(&packed.bytes);
    return weights_writer_add_directory(&job->writer);
}

PyObject *native_quantize(PyObject *Py_UNUSED(module), PyObject *arguments) {
    SCOPED(job_free) job_t job = {.writer.write_at = write_to_buffer,
                                  .libraries = *kernel_libraries(),
                                  .options.target_prefers_int8 = true};
    unsigned openmp_threads;
    if (!PyArg_ParseTuple(arguments, "O&zdzO&I", parse_floats, &job.matrix, &job.format_name,
                          &job.options.budget, &job.storage_name, parse_calibration,
                          &job.matrix.calibration, &openmp_threads) ||
        !run_unlocked(openmp_threads, choose_and_pack, &job))
        return NULL;
    return Py_BuildValue("Nds",
                         PyByteArray_FromStringAndSize(job.file.data, (Py_ssize_t)job.file.size),
                         job.choice.weight_error, job.choice.remark);
}
