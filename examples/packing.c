/* Packs its own weights for the kernel library named "model", and prints their product with one
 * token of ones; see docs/reference/packing.md. Usage: packing ROWS COLS < row-major f32 */
#include <opscope-model.h>
#include <opscope_pack.h>
#include <stdio.h>
#include <stdlib.h>

static void check(opscope_status status) {
    if (status == OPSCOPE_OK)
        return;
    fprintf(stderr, "%s\n", opscope_last_error());
    exit(1);
}

static void print_row_sums(const opscope_op *op, size_t rows, size_t cols) {
    float *x = calloc(cols, sizeof *x), *y = calloc(rows, sizeof *y);
    void *work = malloc(opscope_workspace_size(op, 1));
    for (size_t k = 0; x && k < cols; k++)
        x[k] = 1;
    const opscope_args args = {
        .size = sizeof args, .m = 1, .x.pointer = x, .y.pointer = y, .workspace.pointer = work};
    check(opscope_matmul(op, &args));
    for (size_t n = 0; y && n < rows; n++)
        printf("%g\n", y[n]);
    free(x), free(y), free(work);
}

int main(int argc, char **argv) {
    const size_t rows = argc == 3 ? strtoul(argv[1], NULL, 10) : 0;
    const size_t cols = argc == 3 ? strtoul(argv[2], NULL, 10) : 0;
    float *values = rows && cols ? calloc(rows, cols * sizeof *values) : NULL;
    if (!values || fread(values, cols * sizeof *values, rows, stdin) != rows) {
        fprintf(stderr, "Usage: packing ROWS COLS < row-major f32\n");
        free(values);
        return 2;
    }

    opscope_packer *packer;
    const opscope_pack_tensor tensor = {
        .size = sizeof tensor, .name = "w", .rows = rows, .cols = cols};
    const opscope_floats floats = {.size = sizeof floats, .values = values, .type = OPSCOPE_F32};
    opscope_pack_result result = {.size = sizeof result};
    check(opscope_pack_create(&model_kernels, NULL, &packer));
    check(opscope_pack_floats(packer, &tensor, &floats, &result));
    fprintf(stderr, "%s, with an error of %.3g\n", result.storage, result.error);
    free(values);

    const void *bytes;
    size_t size;
    opscope_model *model;
    opscope_instance *cpu;
    check(opscope_pack_finish(packer, &bytes, &size));
    check(opscope_open_memory(&model_kernels, bytes, size, &model));
    check(opscope_bind(model, NULL, &cpu));
    print_row_sums(opscope_find(cpu, "w"), rows, cols);
    opscope_unbind(cpu);
    opscope_close(model);
    opscope_pack_destroy(packer);
    return 0;
}
