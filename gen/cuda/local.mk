## The CUDA generator, with its templates.

libtools_a_SOURCES += \
    gen/cuda/architectures.c gen/cuda/cost_model.c gen/cuda/cost_model.h \
    gen/cuda/cost_weights.c gen/cuda/k_tile_cost.c gen/cuda/k_tile_cost.h gen/cuda/kernel.c gen/cuda/kernel.h \
    gen/cuda/launch.c gen/cuda/operands.c gen/cuda/operands.h gen/cuda/source.c gen/cuda/space.c \
    gen/cuda/verification.c

kernel_templates += \
    templates/cuda/dequantize/affine.cuh templates/cuda/dequantize/dense.cuh \
    templates/cuda/dequantize/lut.cuh templates/cuda/dequantize/minifloat.cuh \
    templates/cuda/dequantize/pair_lut.cuh templates/cuda/dequantize/stored_lut.cuh \
    templates/cuda/epilogue.cuh templates/cuda/launch.cuh templates/cuda/mainloop/multistage.cuh \
    templates/cuda/mainloop/simt.cuh templates/cuda/mainloop/mma.cuh \
    templates/cuda/mainloop/producer.cuh templates/cuda/mainloop/scale_blocks.cuh \
    templates/cuda/mainloop/sliced_k.cuh templates/cuda/mainloop/wgmma.cuh \
    templates/cuda/ptx_hopper.cuh \
    templates/cuda/numbers.cuh templates/cuda/operands/16bit.cuh templates/cuda/operands/8bit.cuh \
    templates/cuda/operands/fp8.cuh templates/cuda/operands/int8.cuh templates/cuda/pack_x.cuh \
    templates/cuda/ptx.cuh templates/cuda/split_k.cuh templates/cuda/tile_scheduler.cuh \
    templates/cuda/weight_tile.cuh
