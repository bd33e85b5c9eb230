/* Multiplies one token of ones by the first tensor of a bundle named "model"; see
 * docs/reference/linking.md. */
#include <opscope-model.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    opscope_model *model = NULL;
    opscope_instance *cpu = NULL;
    opscope_info info = {.size = sizeof info};
    if (opscope_open(&model_kernels, argc > 1 ? argv[1] : "weights.opw", &model) ||
        opscope_bind(model, NULL, &cpu) || opscope_describe(opscope_at(cpu, 0), 1, &info)) {
        fprintf(stderr, "%s\n", opscope_last_error());
        return 1;
    }
    const opscope_op *op = opscope_find(cpu, info.name);
    float *x = malloc(info.cols * sizeof *x), *y = calloc(info.rows, sizeof *y);
    void *work = malloc(opscope_workspace_size(op, 1));
    for (size_t k = 0; x && k < info.cols; k++)
        x[k] = 1;
    const opscope_args args = {
        .size = sizeof args, .m = 1, .x.pointer = x, .y.pointer = y, .workspace.pointer = work};
    const opscope_status status = opscope_matmul(op, &args);
    for (size_t n = 0; y && status == OPSCOPE_OK && n < info.rows; n++)
        printf("%g\n", y[n]);
    free(x), free(y), free(work);
    opscope_unbind(cpu);
    opscope_close(model);
    return status != OPSCOPE_OK;
}
