/* The options that override a checkpoint's config, which opscope-gen and opscope-probe share. */
#ifndef CLI_IMPORT_OPTIONS_H
#define CLI_IMPORT_OPTIONS_H

#include "cli/option_values.h"
#include "cli/program.h"

status_t parse_lora_alpha(const char *text, void *options);
status_t parse_gptq_format(const char *text, void *options);

/* Rows for a program's table. The caller frees the list `disregarded` of these import_options. */
// clang-format off
#define IMPORT_OPTION_ROWS(options)                                                              \
    OPTION_GROUP("If a quantized checkpoint or an adapter is refused"),                          \
    {"lora-alpha", 0, "A", "the LoRA's alpha, in place of what its files say",                   \
     .parse = parse_lora_alpha, (options)},                                                      \
    {"gptq-format", 0, "NAME", "gptq or gptq_v2, in place of what the config says",              \
     .parse = parse_gptq_format, (options)},                                                     \
    {"disregard", 0, "GLOB",                                                                     \
     "ignore these unknown tensors or config settings, and import anyway; may be repeated",      \
     .parse = parse_repeated_text, &(options)->disregarded}
// clang-format on

#endif
