## The Vulkan generator, with its templates.

libtools_a_SOURCES += \
    gen/vulkan/architectures.c gen/vulkan/cost_model.c gen/vulkan/kernel.c gen/vulkan/kernel.h \
    gen/vulkan/launch.c gen/vulkan/source.c gen/vulkan/space.c gen/vulkan/verification.c

kernel_templates += \
    templates/glsl/dequantize/affine.glsl templates/glsl/dequantize/dense.glsl \
    templates/glsl/dequantize/lut.glsl templates/glsl/dequantize/minifloat.glsl \
    templates/glsl/epilogue.glsl templates/glsl/extensions.glsl templates/glsl/launch.glsl \
    templates/glsl/mainloop/coopmat.glsl templates/glsl/mainloop/gemv.glsl \
    templates/glsl/mainloop/shared_tiles.glsl templates/glsl/mainloop/simt.glsl \
    templates/glsl/numbers.glsl templates/glsl/operands/f16.glsl templates/glsl/operands/f32.glsl \
    templates/glsl/operands/int8.glsl templates/glsl/operands/int8_dot.glsl \
    templates/glsl/pack_x.glsl templates/glsl/packed_x.glsl templates/glsl/quantize_x.glsl \
    templates/glsl/split_k_reduce.glsl templates/glsl/strips.glsl \
    templates/glsl/tile_scheduler.glsl templates/glsl/weight_fragment.glsl
