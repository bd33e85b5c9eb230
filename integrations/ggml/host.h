/* The host's ggml. The plug-in links to none of it, since a missing symbol would then stop a
 * program that preloads the plug-in. Each function is looked up instead, once the library is known.
 */
#ifndef INTEGRATIONS_GGML_HOST_H
#define INTEGRATIONS_GGML_HOST_H

#include <ggml-backend-impl.h>
#include <ggml-cpu-impl.h>
#include <ggml-cpu.h>
#include <ggml-source.h>

/* Sets y to exp(x - max), and returns their sum. Its own header needs the host's compiler flags. */
double ggml_vec_soft_max_f32(int count, float *y, const float *x, float max);

#if GGML_SOURCE_HAS_PRECISIONS
#define PRECISION_FUNCTIONS(F) F(ggml_prec_get_src)
#else
#define PRECISION_FUNCTIONS(F)
#endif

#define HOST_FUNCTIONS(F)                \
    F(ggml_abort)                        \
    F(ggml_backend_buffer_get_type)      \
    F(ggml_backend_buffer_init)          \
    F(ggml_backend_buft_get_device)      \
    F(ggml_backend_dev_backend_reg)      \
    F(ggml_backend_dev_supports_op)      \
    F(ggml_backend_reg_dev_get)          \
    F(ggml_backend_reg_get_proc_address) \
    F(ggml_barrier)                      \
    F(ggml_get_name)                     \
    F(ggml_graph_plan)                   \
    F(ggml_is_contiguous)                \
    F(ggml_is_quantized)                 \
    F(ggml_log_internal)                 \
    F(ggml_nbytes)                       \
    F(ggml_op_name)                      \
    F(ggml_threadpool_chunk_add)         \
    F(ggml_threadpool_chunk_set)         \
    F(ggml_type_name)                    \
    F(ggml_vec_soft_max_f32)             \
    PRECISION_FUNCTIONS(F)

typedef struct {
#define DECLARE(name) __typeof__(name) *name; /* NOLINT(bugprone-macro-parentheses) */
    HOST_FUNCTIONS(DECLARE)
#undef DECLARE
    void *extra_buffer_types; /* the accessor of the CPU's list, for hooks.cc */
} host_t;

extern host_t host;

/* The CPU back end of the ggml that `caller` belongs to, or failing that of any; NULL if none is
 * loaded yet. */
ggml_backend_reg_t host_find_cpu(const void *caller);

/* Fills in `host`. If that ggml is not the one that the plug-in was built for, it says so and
 * returns false. */
bool host_connect(ggml_backend_reg_t cpu);

/* Prints a line for the user. */
__attribute__((format(printf, 1, 2))) void say(const char *format, ...);

/* For what ggml's interfaces give no way to report, such as running out of memory in set_tensor. */
#define HOST_ABORT(...) host.ggml_abort(__FILE__, __LINE__, "opscope: " __VA_ARGS__)

#endif
