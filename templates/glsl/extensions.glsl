/* The extensions that a kernel's instructions need. With none, it is core Vulkan 1.1. */

#extension GL_EXT_control_flow_attributes : require
#if USES_SHUFFLES
#extension GL_KHR_shader_subgroup_shuffle : require
#endif
#if USES_DOT
#extension GL_EXT_spirv_intrinsics : require
#endif
#if USES_COOPMAT
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#extension GL_EXT_shader_explicit_arithmetic_types_int8 : require
#endif

#define UNROLL [[unroll]]
#define NO_UNROLL [[dont_unroll]]
