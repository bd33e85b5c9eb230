/* pair.c as a C++11 program would have it, with a parallel-for of its own. */
#include <opscope-model.h>
#include <opscope-other.h>

#include <memory>

#include "tests/bundle/linking/caller.h"

static void multiply(const opscope_kernel_table &kernels, const char *weights, const float *x,
                     float *y) {
    opscope_model *opened;
    check(opscope_open(&kernels, weights, &opened));
    const std::unique_ptr<opscope_model, decltype(&opscope_close)> model(opened, opscope_close);

    opscope_device device = {};
    device.size = sizeof device;
    device.threads = 3;
    opscope_instance *bound;
    check(opscope_bind(model.get(), &device, &bound));
    const std::unique_ptr<opscope_instance, decltype(&opscope_unbind)> cpu(bound, opscope_unbind);

    const opscope_op *op = opscope_at(cpu.get(), 0);
    const std::unique_ptr<char[]> workspace(new char[opscope_workspace_size(op, M)]);
    size_t tasks = 0;
    opscope_args args = {};
    args.size = sizeof args;
    args.m = M;
    args.x.pointer = x;
    args.y.pointer = y;
    args.workspace.pointer = workspace.get();
    args.parallel_context = &tasks;
    args.parallel_for = [](void *total, size_t count, opscope_task *task, void *argument) {
        *static_cast<size_t *>(total) += count;
        while (count > 0)
            task(argument, --count);
    };
    check(opscope_matmul(op, &args));
    require(tasks > 1, "the work was not shared");
}

int main(int argc, char **argv) {
    static float x[M * K], y[2][M * N];
    require(argc > 2, "name each bundle's weights");
    read_x(x, sizeof x);
    multiply(model_kernels, argv[1], x, y[0]);
    multiply(other_kernels, argv[2], x, y[1]);
    write_y(*y, sizeof y);
}
