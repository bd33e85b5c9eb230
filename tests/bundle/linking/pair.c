/* Multiplies by two bundles that are open at once. Usage: pair MODEL_WEIGHTS OTHER_WEIGHTS [ARCH]
 */
#include <opscope-model.h>
#include <opscope-other.h>

#include "tests/bundle/linking/caller.h"

int main(int argc, char **argv) {
    static float x[M * K], y[2][M * N];
    require(argc > 2, "name each bundle's weights");
    read_x(x, sizeof x);
    const opscope_kernel_table *const tables[2] = {&model_kernels, &other_kernels};
    const opscope_device cpu = {.size = sizeof cpu, .arch = argv[3]};
    opscope_model *models[2];
    opscope_instance *instances[2];
    for (int i = 0; i < 2; i++) {
        check(opscope_open(tables[i], argv[1 + i], &models[i]));
        check(opscope_bind(models[i], &cpu, &instances[i]));
    }
    for (int i = 0; i < 2; i++) {
        const opscope_op *op = opscope_at(instances[i], 0);
        void *workspace = malloc(opscope_workspace_size(op, M));
        check(opscope_matmul(op, &(opscope_args){.size = sizeof(opscope_args),
                                                 .m = M,
                                                 .x.pointer = x,
                                                 .y.pointer = y[i],
                                                 .workspace.pointer = workspace}));
        free(workspace);
        opscope_unbind(instances[i]);
        opscope_close(models[i]);
    }
    write_y(*y, sizeof y);
    return 0;
}
