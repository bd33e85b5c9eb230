/* Chooses a format for a matrix of floats, and packs it as packed.h describes. */
#include "python/native/packed.h"

#include "libpack/calls.h"
#include "libpack/sources.h"
#include "probes/select/choice.h"
#include "python/native/runtime.h"
#include "runtime/opscope_table.h"
#include "weights/layout/packed_file.h"

typedef struct {
    weights_writer_t writer; /* first, so that its callback can cast back to the job */
    size_t rows, cols;
    opscope_floats floats;
    const char *format_name;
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

/* A signature's plans stand together. */
static status_t add_formats(const job_t *job, const opscope_kernel_table *table,
                            available_format_list_t *list) {
    for (size_t i = 0; i < table->plan_count; i++) {
        const opscope_plan *plan = table->plans[i];
        signature_parts_t parts;
        if ((i && strcmp(plan->signature, table->plans[i - 1]->signature) == 0) ||
            signature_parse(plan->signature, &parts) != OK || parts.packer != &panel_packer ||
            parts.format.structure == STRUCTURE_LOW_RANK ||
            (parts.n && (parts.n != job->rows || parts.k != job->cols)))
            continue;
        TRY(GROW(list->items, list->count));
        list->items[list->count++] = (available_format_t){parts.format, parts.activations};
    }
    return OK;
}

/* Only a named format may need a tuned library, so that by default the weights run anywhere. */
static status_t choose(job_t *job, encoded_t *out) {
    choice_options_t options = job->options;
    if (job->format_name)
        TRY(format_parse(job->format_name, &options.format));
    options.has_format = job->format_name;
    SCOPED(available_format_list_free) available_format_list_t available = {0};
    for (size_t i = options.has_format ? 0 : job->libraries.count - 1; i < job->libraries.count;
         i++)
        TRY(add_formats(job, job->libraries.tables[i], &available));
    options.available_formats = available.items;
    options.available_format_count = available.count;

    TRY(require_shape_within_limits(job->rows, job->cols));
    stored_floats_t stored;
    row_reader_t weights;
    TRY(open_floats(job->rows, job->cols, &job->floats, &stored, &weights));
    SCOPED(quant_source_free) quant_source_t source = {0};
    TRY(quant_source_open(&weights, NULL, &source));
    return choose_usual_or_available_format(&source, NULL, &options, &job->choice, out);
}

static status_t choose_and_pack(void *context) {
    job_t *job = context;
    SCOPED(encoded_free) encoded_t tensor = {0};
    SCOPED(buffer_free) buffer_t bytes = {0};
    TRY(choose(job, &tensor));
    TRY(pack_tensor(&panel_packer, &tensor, &bytes));
    encoded_free(&tensor);
    const packed_tensor_t record = {.name = "weight",
                                    .packer = &panel_packer,
                                    .format = job->choice.format,
                                    .n = job->rows,
                                    .k = job->cols,
                                    .activations = job->choice.activations};
    TRY(weights_writer_add(&job->writer, &record, bytes.data, bytes.size));
    buffer_free(&bytes);
    return weights_writer_add_directory(&job->writer);
}

PyObject *native_quantize(PyObject *Py_UNUSED(module), PyObject *arguments) {
    SCOPED(job_free) job_t job = {.writer.write_at = write_to_buffer,
                                  .libraries = *kernel_libraries(),
                                  .options.target_prefers_int8 = true};
    opscope_buffer values = {0};
    unsigned openmp_threads;
    if (!PyArg_ParseTuple(arguments, "(kk)(kk)IkzdI", &values.handle, &job.floats.stride, &job.rows,
                          &job.cols, &job.floats.type, &job.floats.transposed, &job.format_name,
                          &job.options.budget, &openmp_threads))
        return NULL;
    job.floats.values = values.pointer;
    job.options.has_budget = job.options.budget >= 0;
    opscope_args threads = {0};
    if (runtime_choose_threads(&own_runtime, &openmp_threads, &threads) != OPSCOPE_OK)
        return fail(opscope_last_error());
    const opscope_pack_options options = {.parallel_for = threads.parallel_for,
                                          .parallel_context = threads.parallel_context};
    PyThreadState *python = PyEval_SaveThread();
    const status_t status = run_with_options(&options, choose_and_pack, &job);
    PyEval_RestoreThread(python);
    if (status != OK)
        return fail(failure_message());
    return Py_BuildValue("Nds",
                         PyByteArray_FromStringAndSize(job.file.data, (Py_ssize_t)job.file.size),
                         job.choice.weight_error, job.choice.remark);
}
