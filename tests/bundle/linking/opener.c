/* Opens a bundle at run time, and prints its first tensor's product with a row of ones. With a
 * second argument it loads the table first. The exit status is the opscope_status. */
#include <stdio.h>
#include <stdlib.h>

#include "runtime/opscope.h"

enum { MAX_SIDE = 1024, WORKSPACE_SIZE = 1 << 20 };

static opscope_status open_model(int argc, char **argv, opscope_model **model) {
    if (argc == 2)
        return opscope_open_bundle(argv[1], model);
    const opscope_kernel_table *kernels;
    const opscope_status status = opscope_load_table(argv[1], &kernels);
    return status ? status : opscope_open(kernels, argv[2], model);
}

static opscope_status print_product(const opscope_op *op) {
    static float x[MAX_SIDE], y[MAX_SIDE];
    static char workspace[WORKSPACE_SIZE];
    opscope_info info = {.size = sizeof info};
    if (opscope_describe(op, 1, &info) || info.rows > MAX_SIDE || info.cols > MAX_SIDE ||
        opscope_workspace_size(op, 1) > sizeof workspace)
        abort();
    for (size_t k = 0; k < info.cols; k++)
        x[k] = 1;
    const opscope_args args = {.size = sizeof args,
                               .m = 1,
                               .x.pointer = x,
                               .y.pointer = y,
                               .workspace.pointer = workspace};
    const opscope_status status = opscope_matmul(op, &args);
    for (size_t n = 0; n < info.rows; n++)
        printf("%.9g\n", y[n]);
    return status;
}

int main(int argc, char **argv) {
    opscope_model *model = NULL;
    opscope_instance *cpu = NULL;
    opscope_status status = open_model(argc, argv, &model);
    if (!status)
        status = opscope_bind(model, NULL, &cpu);
    if (!status)
        status = print_product(opscope_at(cpu, 0));
    fputs(opscope_last_error(), stderr);
    opscope_unbind(cpu);
    opscope_close(model);
    return (int)status;
}
