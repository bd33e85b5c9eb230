## The CUDA generator, with its templates.

libtools_a_SOURCES += \
    gen/cuda/architectures.c gen/cuda/verification.c gen/cuda/cost_model.c gen/cuda/kernel.c gen/cuda/kernel.h \
    gen/cuda/operands.c gen/cuda/operands.h gen/cuda/launch.c gen/cuda/source.c gen/cuda/space.c

kernel_templates += \
    templates/cuda/launch.cuh templates/cuda/loops/cores.cuh templates/cuda/loops/pipeline.cuh \
    templates/cuda/loops/tensor.cuh templates/cuda/numbers.cuh \
    templates/cuda/operands/bytes.cuh templates/cuda/operands/fp8.cuh \
    templates/cuda/operands/halves.cuh templates/cuda/operands/int8.cuh \
    templates/cuda/output.cuh templates/cuda/ptx.cuh templates/cuda/slab.cuh \
    templates/cuda/steps/prepare.cuh templates/cuda/steps/reduce.cuh \
    templates/cuda/values/affine.cuh templates/cuda/values/dense.cuh \
    templates/cuda/values/indexed.cuh templates/cuda/values/minifloat.cuh \
    templates/cuda/values/paired.cuh templates/cuda/values/tables.cuh
