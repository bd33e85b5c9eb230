/* What ggml's CPU back end asks of an extra buffer type. */
#ifndef INTEGRATIONS_GGML_NODES_H
#define INTEGRATIONS_GGML_NODES_H

#include <ggml-backend.h>

#ifdef __cplusplus
extern "C" {
#endif

struct ggml_compute_params;

/* Asked of a node that has a source in our buffer type. */
bool node_is_supported(ggml_backend_dev_t device, const struct ggml_tensor *node);

/* Asked of every node, on one thread, before a graph runs. False leaves the work size to ggml. */
bool node_plan(int threads, const struct ggml_tensor *node, size_t *work_size);

/* Asked of every node on every thread. False leaves the node to ggml. */
bool node_compute(const struct ggml_compute_params *params, const struct ggml_tensor *node);

#ifdef __cplusplus
}
#endif

#endif
