/* Graphs, which here are lists of captured operations. An executable one is a copy. */
#include <stdlib.h>
#include <string.h>

#include "ptxsim/driver/driver.h"

static void release_graph(object_t *base) {
    CUgraph graph = (CUgraph)base;
    for (size_t index = 0; index < graph->count; index++)
        free(graph->operations[index].launch.parameters);
    free(graph->operations);
}

CUresult graph_create(CUgraph *out) {
    TRY(object_create(out, sizeof **out, OBJECT_GRAPH, NULL));
    (*out)->base.release = release_graph;
    return CUDA_SUCCESS;
}

CUresult graph_record(CUgraph graph, const operation_t *operation) {
    operation_t *longer = realloc(graph->operations, (graph->count + 1) * sizeof *longer);
    if (!longer)
        return fail(CUDA_ERROR_OUT_OF_MEMORY, "the host has no memory");
    graph->operations = longer;
    operation_t *copy = &longer[graph->count];
    *copy = *operation;
    if (operation->parameter_size) {
        if (!(copy->launch.parameters = malloc(operation->parameter_size)))
            return fail(CUDA_ERROR_OUT_OF_MEMORY, "the host has no memory");
        memcpy(copy->launch.parameters, operation->launch.parameters, operation->parameter_size);
    }
    graph->count++;
    return CUDA_SUCCESS;
}

/* The flags concern kinds of node that capture never makes here. */
CUresult cuGraphInstantiateWithFlags(CUgraphExec *exec, CUgraph graph, unsigned long long flags) {
    (void)flags;
    ENTER(NEEDS_CONTEXT);
    TRY(require(exec, "the place for the executable graph is NULL"));
    TRY(object_check(graph, OBJECT_GRAPH));
    CUgraph copy;
    TRY(graph_create(&copy));
    for (size_t index = 0; index < graph->count; index++) {
        const CUresult result = graph_record(copy, &graph->operations[index]);
        if (result != CUDA_SUCCESS) {
            object_destroy(copy, OBJECT_GRAPH);
            return result;
        }
    }
    copy->base.kind = OBJECT_GRAPH_EXEC;
    *exec = (CUgraphExec)copy;
    return CUDA_SUCCESS;
}

/* There is nowhere to upload it to. */
CUresult cuGraphUpload(CUgraphExec exec, CUstream stream) {
    (void)stream;
    ENTER(NEEDS_CONTEXT);
    return object_check(exec, OBJECT_GRAPH_EXEC);
}

CUresult cuGraphLaunch(CUgraphExec exec, CUstream stream) {
    ENTER(NEEDS_CONTEXT);
    TRY(object_check(exec, OBJECT_GRAPH_EXEC));
    CUgraph graph = (CUgraph)exec;
    for (size_t index = 0; index < graph->count; index++)
        TRY(submit(stream, &graph->operations[index]));
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
    ENTER(NEEDS_INIT);
    return object_destroy(graph, OBJECT_GRAPH);
}

CUresult cuGraphExecDestroy(CUgraphExec exec) {
    ENTER(NEEDS_INIT);
    return object_destroy(exec, OBJECT_GRAPH_EXEC);
}
