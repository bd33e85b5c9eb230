/* Claims a graph's layers, each as one fused node, and compiles them to products.
 *
 * A node that is claimed cannot be given back, so its weights are packed before the claim, while
 * they can still be declined. Compiling reads the layer again, and finds them in the store. */
#include "integrations/onnxruntime/provider.h"

#include <malloc.h>
#include <stdatomic.h>

#include "integrations/onnxruntime/product.h"

typedef struct {
    OrtEp ep; /* first, so that the callbacks can cast back to the provider */
    const char *name;
    const OrtLogger *logger;
    OrtMemoryInfo *memory;
    library_list_t libraries;
    options_t options;
    weight_store_t store;
    summary_t summary; /* of the pass over the model that is under way */
    buffer_t line;     /* of the last whole pass */
    atomic_flag has_started;
} provider_t;

static status_t bind_layer(provider_t *provider, const node_t *node, layer_t *layer,
                           bound_weight_t *weight) {
    TRY(layer_read(node, layer));
    return weights_bind(&provider->store, layer, preferred_io_type(layer), weight);
}

static bool has_supplied_input(const provider_t *provider, const node_t *node) {
    for (size_t i = 0; i < MAX_INPUTS; i++)
        if (is_constant(node->inputs[i]) &&
            is_supplied_by_caller(&provider->options, value_name(node->inputs[i])))
            return true;
    return false;
}

static status_t claim(const provider_t *provider, const node_t *node, layer_t *layer,
                      OrtEpGraphSupportInfo *claims) {
    node_t next;
    const bool has_bias_node = find_sole_consumer(node->output, &next) && !next.is_assigned &&
                               !has_supplied_input(provider, &next) &&
                               layer_absorb_bias(layer, node, &next);
    const OrtNode *nodes[] = {node->handle, has_bias_node ? next.handle : NULL};
    /* Each run reads the addend, even a constant one, and constants go all together or not at all.
     */
    const OrtNodeFusionOptions options = {.ort_version_supported = HOST_API_VERSION,
                                          .drop_constant_initializers =
                                              !is_constant(layer->addend)};
    return from_host(ort->GetEpApi()->EpGraphSupportInfo_AddNodesToFuse(
        claims, nodes, 1 + (size_t)has_bias_node, &options));
}

static status_t check_allowed(const provider_t *provider, const node_t *node, bool is_in_subgraph,
                              verdict_t *verdict) {
    *verdict = DECLINED_BY_OPTION;
    if (is_excluded(&provider->options, node->name) ||
        is_excluded(&provider->options, value_name(node->inputs[1])))
        return FAIL(UNAVAILABLE, "it is excluded");
    *verdict = DECLINED_VARIABLE;
    if (has_supplied_input(provider, node))
        return FAIL(UNAVAILABLE, "the session's options supply one of its initializers");
    *verdict = DECLINED_SUBGRAPH;
    if (is_in_subgraph && !host_fuses_in_subgraphs())
        return FAIL(UNAVAILABLE, "subgraphs need ONNX Runtime " FIRST_VERSION_FOR_SUBGRAPHS);
    return OK;
}

static status_t offer(provider_t *provider, const node_t *node, bool is_in_subgraph,
                      OrtEpGraphSupportInfo *claims) {
    const char *name = *node->name ? node->name : value_name(node->inputs[1]);
    layer_t layer;
    bound_weight_t weight;
    status_t status = check_allowed(provider, node, is_in_subgraph, &layer.verdict);
    if (status == OK)
        status = bind_layer(provider, node, &layer, &weight);
    if (status != OK) {
        provider->summary.counts[layer.verdict]++;
        say(provider->logger, ORT_LOGGING_LEVEL_INFO, "left %s: %s", name, failure_message());
        return OK;
    }
    summary_count_taken(&provider->summary, &weight.operation);
    say(provider->logger, ORT_LOGGING_LEVEL_INFO,
        "%s is %zu x %zu in %s, with an error of %.2g and %s activations", name, layer.n, layer.k,
        weight.storage, weight.error, weight.operation.activations);
    return claim(provider, node, &layer, claims);
}

/* A warning is the lowest level that shows by default, and the model's numbers have changed. */
static void say_summary(const provider_t *provider) {
    if (provider->line.size)
        say(provider->logger, ORT_LOGGING_LEVEL_WARNING, "%s", buffer_text(&provider->line));
}

/* The runtime may pass over a model more than once, as it does to inline functions. So the summary
 * waits for the first product to start, unless there is none. */
static void end_pass(provider_t *provider) {
    const bool has_spoken = provider->line.size;
    buffer_clear(&provider->line);
    summary_write(&provider->summary, provider->store.packed_bytes, &provider->line);
    if (!provider->summary.counts[TAKEN] && !has_spoken)
        say_summary(provider);
    provider->summary = (summary_t){0};
}

/* Subgraphs are offered before the graph that holds them. */
static status_t offer_graph(provider_t *provider, const OrtGraph *graph,
                            OrtEpGraphSupportInfo *claims) {
    AUTO_FREE node_t *nodes = NULL;
    size_t count;
    TRY(graph_nodes(graph, &nodes, &count));
    const OrtNode *parent;
    HOST_TRY(Graph_GetParentNode(graph, &parent));
    for (const node_t *node = nodes; node < nodes + count; node++)
        if (!node->is_assigned && has_weights(node))
            TRY(offer(provider, node, parent, claims));
    if (!parent)
        end_pass(provider);
    return OK;
}

static OrtStatus *get_capability(OrtEp *ep, const OrtGraph *graph, OrtEpGraphSupportInfo *claims) {
    provider_t *provider = (provider_t *)ep;
    const status_t status = offer_graph(provider, graph, claims);
    weights_stop_threads(&provider->store);
    return to_host(status);
}

typedef struct {
    OrtNodeComputeInfo info; /* first, as `ep` is */
    provider_t *provider;
    product_t product;
} fused_node_t;

/* By now the runtime has freed the original weights, but malloc would keep their pages. */
static OrtStatus *create_state(OrtNodeComputeInfo *info, OrtNodeComputeContext *context,
                               void **state) {
    (void)context;
    fused_node_t *fused = (fused_node_t *)info;
    if (!atomic_flag_test_and_set(&fused->provider->has_started)) {
        say_summary(fused->provider);
        malloc_trim(0);
    }
    *state = &fused->product;
    return NULL;
}

static OrtStatus *compute(OrtNodeComputeInfo *info, void *state, OrtKernelContext *context) {
    (void)info;
    return to_host(product_run(state, context));
}

static void release_state(OrtNodeComputeInfo *info, void *state) {
    (void)info;
    (void)state;
}

static void release_fused_nodes(OrtEp *ep, OrtNodeComputeInfo **infos, size_t count) {
    (void)ep;
    for (size_t i = 0; i < count; i++) {
        if (infos[i])
            product_free(&((fused_node_t *)infos[i])->product);
        free(infos[i]);
        infos[i] = NULL;
    }
}

static status_t compile_layer(provider_t *provider, const OrtGraph *graph, const OrtNode *handle,
                              OrtNodeComputeInfo **out) {
    fused_node_t *fused;
    TRY(ALLOCATE(fused, 1));
    fused->info = (OrtNodeComputeInfo){.ort_version_supported = HOST_API_VERSION,
                                       .CreateState = create_state,
                                       .Compute = compute,
                                       .ReleaseState = release_state};
    fused->provider = provider;
    *out = &fused->info;

    AUTO_FREE node_t *nodes = NULL;
    size_t count;
    TRY(graph_nodes(graph, &nodes, &count));
    layer_t layer;
    bound_weight_t weight;
    TRY(bind_layer(provider, &nodes[0], &layer, &weight));
    if (count > 2 || (count == 2 && !layer_absorb_bias(&layer, &nodes[0], &nodes[1])))
        return FAIL(SYSTEM_ERROR, "ONNX Runtime fused other nodes with %s", nodes[0].name);
    node_t replacement;
    TRY(node_read(handle, &replacement));
    return product_create(&layer, &weight, &replacement, provider->memory, &fused->product);
}

static OrtStatus *compile(OrtEp *ep, const OrtGraph **graphs, const OrtNode **fused_nodes,
                          size_t count, OrtNodeComputeInfo **infos, OrtNode **context_nodes) {
    (void)context_nodes;
    status_t status = OK;
    for (size_t i = 0; i < count; i++) {
        infos[i] = NULL;
        if (status == OK)
            status = compile_layer((provider_t *)ep, graphs[i], fused_nodes[i], &infos[i]);
    }
    if (status != OK)
        release_fused_nodes(ep, infos, count);
    return to_host(status);
}

static const char *get_name(const OrtEp *ep) {
    return ((const provider_t *)ep)->name;
}

static _Thread_local const OrtLogger *loading_logger;

__attribute__((format(printf, 1, 2))) static void warn_of_library(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    say_list(loading_logger, ORT_LOGGING_LEVEL_WARNING, format, arguments);
    va_end(arguments);
}

static status_t set_up(provider_t *provider, const OrtSessionOptions *session) {
    loading_logger = provider->logger;
    libraries_load(&provider->libraries, warn_of_library);
    TRY(options_read(session, provider->name, &provider->libraries, &provider->options));
    provider->store =
        (weight_store_t){.libraries = &provider->libraries, .options = &provider->options};
    return from_host(
        ort->CreateCpuMemoryInfo(OrtArenaAllocator, OrtMemTypeDefault, &provider->memory));
}

status_t provider_create(const char *name, const OrtSessionOptions *session,
                         const OrtLogger *logger, OrtEp **out) {
    provider_t *provider;
    TRY(ALLOCATE(provider, 1));
    *provider = (provider_t){.ep = {.ort_version_supported = HOST_API_VERSION,
                                    .GetName = get_name,
                                    .GetCapability = get_capability,
                                    .Compile = compile,
                                    .ReleaseNodeComputeInfos = release_fused_nodes},
                             .name = name,
                             .logger = logger,
                             .has_started = ATOMIC_FLAG_INIT};
    const status_t status = set_up(provider, session);
    if (status != OK)
        provider_destroy(&provider->ep);
    *out = status == OK ? &provider->ep : NULL;
    return status;
}

void provider_destroy(OrtEp *ep) {
    provider_t *provider = (provider_t *)ep;
    if (!provider)
        return;
    weights_free(&provider->store);
    options_free(&provider->options);
    buffer_free(&provider->line);
    ort->ReleaseMemoryInfo(provider->memory);
    free(provider);
}
