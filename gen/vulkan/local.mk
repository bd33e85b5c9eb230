## The Vulkan generator, with its templates.

libtools_a_SOURCES += \
    gen/vulkan/architectures.c gen/vulkan/verification.c gen/vulkan/cost_model.c gen/vulkan/kernel.c \
    gen/vulkan/kernel.h gen/vulkan/launch.c gen/vulkan/source.c gen/vulkan/space.c

kernel_templates += \
    templates/glsl/extensions.glsl templates/glsl/launch.glsl templates/glsl/loops/matrices.glsl \
    templates/glsl/loops/registers.glsl templates/glsl/loops/staging.glsl \
    templates/glsl/loops/stream.glsl templates/glsl/numbers.glsl \
    templates/glsl/operands/bytes.glsl templates/glsl/operands/dot.glsl \
    templates/glsl/operands/floats.glsl templates/glsl/operands/halves.glsl \
    templates/glsl/output.glsl templates/glsl/prepared.glsl templates/glsl/squares.glsl \
    templates/glsl/steps/prepare.glsl templates/glsl/steps/reduce.glsl \
    templates/glsl/steps/rounding.glsl templates/glsl/strips.glsl \
    templates/glsl/values/affine.glsl templates/glsl/values/dense.glsl \
    templates/glsl/values/minifloat.glsl templates/glsl/values/table.glsl
