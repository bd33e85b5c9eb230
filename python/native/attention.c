/* Runs integrations/attention.c on strided tensors, and on PyTorch's threads. */
#include "python/native/operations.h"

#include <stdatomic.h>

#include "base/memory.h"
#include "integrations/attention.h"
#include "python/native/runtime.h"

/* The strides count bytes. */
typedef struct {
    opscope_buffer start;
    size_t sequence_stride, head_stride, row_stride;
} strided_t;

typedef struct {
    attention_t attention;
    strided_t operands[OUTPUTS + 1];
    size_t threads;
    atomic_size_t next_item;
    atomic_bool has_failed;
} job_t;

static int as_strided(PyObject *tuple, void *out) {
    strided_t *strided = out;
    return PyArg_ParseTuple(tuple, "kkkk", &strided->start.handle, &strided->sequence_stride,
                            &strided->head_stride, &strided->row_stride);
}

static void *row_at(const void *operands, operand_t operand, size_t index, size_t head,
                    size_t sequence) {
    const strided_t *strided = (const strided_t *)operands + operand;
    return (char *)strided->start.pointer + sequence * strided->sequence_stride +
           head * strided->head_stride + index * strided->row_stride;
}

static bool find_product(opscope_type type, size_t n, size_t k, block_product_t *out) {
    static const char *const storages[] = {"f32", "f16", "bf16"};
    out->matrix = (opscope_matrix){sizeof out->matrix, n, k, .storage = storages[type]};
    out->op = shared_operation(&out->matrix, type == OPSCOPE_BF16 ? "bf16" : "float", OPSCOPE_F32,
                               &out->packed_size);
    return out->op;
}

static void claim_items(void *argument, size_t Py_UNUSED(thread)) {
    job_t *job = argument;
    const size_t count = attention_item_count(&job->attention, job->threads);
    AUTO_FREE void *scratch = aligned_alloc(64, attention_scratch_size(&job->attention));
    for (size_t item; !job->has_failed && (item = job->next_item++) < count;)
        if (!scratch || !attention_run_item(&job->attention, job->threads, item, scratch))
            job->has_failed = true;
}

/* Returns False if PyTorch must compute it. */
PyObject *native_attention(PyObject *Py_UNUSED(module), PyObject *arguments) {
    job_t job = {.attention = {.row_at = row_at, .context = job.operands}};
    attention_t *attention = &job.attention;
    strided_t *operands = job.operands;
    size_t key_width, value_width;
    unsigned openmp_threads;
    if (!PyArg_ParseTuple(arguments, "(O&O&O&O&O&)(kkkkk)(kk)IIfI", as_strided, &operands[QUERIES],
                          as_strided, &operands[KEYS], as_strided, &operands[VALUES], as_strided,
                          &operands[MASK], as_strided, &operands[OUTPUTS], &attention->sequences,
                          &attention->heads, &attention->group, &attention->tokens,
                          &attention->key_count, &key_width, &value_width, &attention->io_type,
                          &attention->mask_kind, &attention->scale, &openmp_threads))
        return NULL;
    attention->cache_type = attention->io_type;
    job.threads = openmp_threads;
    opscope_args threads = {0};
    if (value_width % ATTENTION_WIDTH_MULTIPLE ||
        !find_product(attention->cache_type, ATTENTION_BLOCK_KEYS, key_width, &attention->keys) ||
        !find_product(attention->cache_type, value_width, ATTENTION_BLOCK_KEYS,
                      &attention->values) ||
        runtime_choose_threads(&own_runtime, &openmp_threads, &threads) != OPSCOPE_OK)
        Py_RETURN_FALSE;
    PyThreadState *python = PyEval_SaveThread();
    if (threads.parallel_for)
        threads.parallel_for(threads.parallel_context, job.threads, claim_items, &job);
    else
        claim_items(&job, 0);
    PyEval_RestoreThread(python);
    return PyBool_FromLong(!job.has_failed);
}
