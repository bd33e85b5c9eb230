/* Drives glslang and SPIRV-Tools. */
#include "jit/vulkan/spirv.h"

#include <glslang/Include/glslang_c_interface.h>
#include <glslang/Public/resource_limits_c.h>
#include <glslang/build_info.h>
#include <pthread.h>
#include <spirv-tools/libspirv.h>
#include <stdio.h>

#include "jit/vulkan/optimizer.h"

void spirv_identify(compiler_info_t *out) {
    const int version[] = {GLSLANG_VERSION_MAJOR, GLSLANG_VERSION_MINOR, GLSLANG_VERSION_PATCH};
    out->identity =
        digest_with_text(digest_of(version, sizeof version), spvSoftwareVersionDetailsString());
    snprintf(out->version, sizeof out->version, "glslang %d.%d.%d, SPIRV-Tools %s", version[0],
             version[1], version[2], spvSoftwareVersionString());
}

bool spirv_has_matrices(void) {
    return GLSLANG_VERSION_MAJOR >= 13;
}

static void start_glslang(void) {
    glslang_initialize_process();
}

typedef struct {
    glslang_shader_t *shader;
    glslang_program_t *program;
} compilation_t;

static void compilation_free(compilation_t *compilation) {
    glslang_program_delete(compilation->program);
    glslang_shader_delete(compilation->shader);
}

static status_t translate(const char *source, compilation_t *compilation) {
    const glslang_input_t input = {.language = GLSLANG_SOURCE_GLSL,
                                   .stage = GLSLANG_STAGE_COMPUTE,
                                   .client = GLSLANG_CLIENT_VULKAN,
                                   .client_version = GLSLANG_TARGET_VULKAN_1_1,
                                   .target_language = GLSLANG_TARGET_SPV,
                                   .target_language_version = GLSLANG_TARGET_SPV_1_3,
                                   .code = source,
                                   .default_version = 450,
                                   .default_profile = GLSLANG_NO_PROFILE,
                                   .resource = glslang_default_resource()};
    compilation->shader = glslang_shader_create(&input);
    compilation->program = glslang_program_create();
    if (!glslang_shader_preprocess(compilation->shader, &input) ||
        !glslang_shader_parse(compilation->shader, &input))
        return FAIL(CHECK_FAILED, "it does not compile:\n%s",
                    glslang_shader_get_info_log(compilation->shader));
    glslang_program_add_shader(compilation->program, compilation->shader);
    if (!glslang_program_link(compilation->program,
                              GLSLANG_MSG_SPV_RULES_BIT | GLSLANG_MSG_VULKAN_RULES_BIT))
        return FAIL(CHECK_FAILED, "it does not link:\n%s",
                    glslang_program_get_info_log(compilation->program));
    glslang_program_SPIRV_generate(compilation->program, GLSLANG_STAGE_COMPUTE);
    return OK;
}

static status_t validate(const uint32_t *words, size_t count, const char *when) {
    spv_context context = spvContextCreate(SPV_ENV_VULKAN_1_1);
    spv_diagnostic diagnostic = NULL;
    status_t outcome = OK;
    if (spvValidateBinary(context, words, count, &diagnostic) != SPV_SUCCESS)
        outcome = FAIL(CHECK_FAILED, "its SPIR-V is invalid %s: %s", when,
                       diagnostic ? diagnostic->error : "no reason was given");
    spvDiagnosticDestroy(diagnostic);
    spvContextDestroy(context);
    return outcome;
}

status_t spirv_compile(const char *source, buffer_t *out) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_glslang);
    SCOPED(compilation_free) compilation_t compilation = {0};
    TRY(translate(source, &compilation));
    const uint32_t *words = glslang_program_SPIRV_get_ptr(compilation.program);
    size_t count = glslang_program_SPIRV_get_size(compilation.program);
    TRY(validate(words, count, "before optimizing"));
    AUTO_FREE uint32_t *optimized = spirv_optimize(words, &count);
    if (!optimized)
        return FAIL(CHECK_FAILED, "SPIRV-Tools could not optimize it");
    TRY(validate(optimized, count, "after optimizing"));
    buffer_append(out, optimized, count * sizeof *optimized);
    return buffer_status(out);
}

status_t spirv_specialize(const buffer_t *module, const uint32_t *values, uint32_t value_count,
                          buffer_t *out) {
    size_t count = module->size / sizeof(uint32_t);
    AUTO_FREE uint32_t *frozen =
        spirv_freeze((const void *)module->data, &count, values, value_count);
    if (!frozen)
        return FAIL(CHECK_FAILED, "SPIRV-Tools could not specialize it");
    TRY(validate(frozen, count, "once specialized"));
    buffer_append(out, frozen, count * sizeof *frozen);
    return buffer_status(out);
}
