## The CPU target.

libtools_a_SOURCES += \
    gen/cpu/kernel.c gen/cpu/kernel.h gen/cpu/plan.c gen/cpu/source.c gen/cpu/space.c \
    jit/cpu/backend.c jit/cpu/clang.c jit/cpu/clang.h jit/cpu/contract.c jit/cpu/contract.h \
    jit/cpu/llvm.c jit/cpu/llvm.h jit/cpu/platform.c

kernel_templates += \
    templates/c/isa/avx2.h templates/c/isa/portable.h templates/c/loops/float.h \
    templates/c/loops/integer.h templates/c/numbers.h templates/c/operands/signed.h \
    templates/c/operands/sparse.h templates/c/operands/unsigned.h templates/c/panels.h \
    templates/c/prefetch.h templates/c/prepare/float.h templates/c/prepare/int8.h \
    templates/c/prepare/rows.h templates/c/scales.h templates/c/skeleton.c \
    templates/c/values/affine.h templates/c/values/dense.h templates/c/values/indexed.h \
    templates/c/values/minifloat.h templates/c/values/shuffled.h templates/c/vectors.h
