## The CPU generator, with its templates.

libtools_a_SOURCES += \
    gen/cpu/architectures.c gen/cpu/cost_model.c gen/cpu/kernel.c gen/cpu/kernel.h gen/cpu/plan.c \
    gen/cpu/source.c gen/cpu/space.c

kernel_templates += \
    templates/c/isa/avx-vnni.h templates/c/isa/avx2.h templates/c/isa/avx512.h \
    templates/c/isa/neon-i8mm.h templates/c/isa/neon.h templates/c/isa/portable.h \
    templates/c/loops/factors.h templates/c/loops/float.h templates/c/loops/integer.h \
    templates/c/loops/matrices.h templates/c/loops/segments.h templates/c/loops/wide.h \
    templates/c/loops/winograd.h templates/c/numbers.h \
    templates/c/operands/sparse.h templates/c/operands/unsigned.h \
    templates/c/operands/whole.h templates/c/panels.h templates/c/prefetch.h \
    templates/c/prepare/float.h templates/c/prepare/int8.h templates/c/prepare/rows.h \
    templates/c/scales.h templates/c/shuffles.h templates/c/skeleton.c templates/c/values/affine.h \
    templates/c/values/dense.h templates/c/values/indexed.h templates/c/values/minifloat.h \
    templates/c/values/permuted.h templates/c/values/shuffled.h templates/c/vectors.h \
    templates/guest/main.c templates/guest/order.h
