## The CPU generator, with its templates.

libtools_a_SOURCES += \
    gen/cpu/architectures.c gen/cpu/cost_model.c gen/cpu/kernel.c gen/cpu/kernel.h gen/cpu/plan.c \
    gen/cpu/source.c gen/cpu/space.c

kernel_templates += \
    templates/c/dequantize/affine.h templates/c/dequantize/byte_planes.h \
    templates/c/dequantize/dense.h templates/c/dequantize/float_pairs.h \
    templates/c/dequantize/int16.h templates/c/dequantize/scaled.h \
    templates/c/dequantize/lut_gather.h templates/c/dequantize/lut_permute.h \
    templates/c/dequantize/lut_shuffle.h templates/c/dequantize/minifloat.h \
    templates/c/dequantize/table_entries.h templates/c/epilogue.h templates/c/gemm.c \
    templates/c/isa/avx-vnni.h templates/c/isa/avx2.h templates/c/isa/avx512-bf16.h \
    templates/c/isa/avx512.h templates/c/isa/neon-i8mm.h templates/c/isa/neon.h \
    templates/c/isa/portable.h templates/c/launch.h templates/c/load_store.h templates/c/microkernel/bf16.h \
    templates/c/microkernel/contract.h templates/c/microkernel/float.h templates/c/microkernel/int16.h \
    templates/c/microkernel/int8.h templates/c/microkernel/int8_dot.h \
    templates/c/microkernel/int8_mmla.h templates/c/microkernel/int8_pairs.h \
    templates/c/microkernel/int8_quad_loop.h templates/c/microkernel/int8_scaling.h \
    templates/c/microkernel/int8_winograd.h templates/c/operands/signed.h \
    templates/c/operands/sparse.h templates/c/operands/unsigned.h templates/c/pack_x/common.h \
    templates/c/pack_x/float.h templates/c/pack_x/int8.h templates/c/pack_x/winograd.h templates/c/panels.h \
    templates/c/prefetch.h templates/c/scales.h templates/c/shuffles.h templates/c/vectors.h \
    templates/guest/main.c templates/guest/request.h
