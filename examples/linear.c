/* Multiplies a row of ones by the first tensor of a bundle named "model".
 *   cc linear.c $(PKG_CONFIG_PATH=model.opscope/lib/pkgconfig \
 *       pkg-config --cflags --libs opscope-model) && ./a.out model.opscope/weights.opw */
#include <opscope-model.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    opscope_model *model = NULL;
    opscope_instance *instance = NULL;
    opscope_info info = {.size = sizeof info};
    if (opscope_open(&model_kernels, argc > 1 ? argv[1] : "weights.opw", &model) ||
        opscope_bind(model, NULL, &instance) || opscope_describe(opscope_at(instance, 0), 1, &info))
        return fprintf(stderr, "%s\n", opscope_last_error()), 1;

    const opscope_op *op = opscope_find(instance, info.name);
    float *x = malloc(info.cols * sizeof *x), *y = malloc(info.rows * sizeof *y);
    void *workspace = malloc(opscope_workspace_size(op, 1));
    for (size_t k = 0; x && k < info.cols; k++)
        x[k] = 1;
    const opscope_args args = {.size = sizeof args,
                               .m = 1,
                               .x.pointer = x,
                               .y.pointer = y,
                               .workspace.pointer = workspace};
    const opscope_status status = opscope_matmul(op, &args);
    for (size_t n = 0; status == OPSCOPE_OK && n < info.rows; n++)
        printf("%g\n", y[n]);
    free(x), free(y), free(workspace);
    opscope_unbind(instance);
    opscope_close(model);
    return status != OPSCOPE_OK;
}
