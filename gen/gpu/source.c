/* Writes the #define lines that both GPU targets share. */
#include "gen/gpu/source.h"

void gpu_define_encoding(buffer_t *out, const encoding_t *encoding) {
    buffer_printf(out, "\n/* The weights. */\n");
    define_number(out, "CODE_BITS", encoding->bits);
    if (encoding->map == MAP_FLOAT)
        define_number(out, "EXPONENT_BITS", encoding->exponent_bits);
    if (encoding->map == MAP_TABLE)
        define_number(out, "CHANNEL_TABLES", encoding->per_channel_tables);
    define_number(out, "SPARSE", encoding->sparse);
    define_number(out, "SCALE_BYTES",
                  encoding->scaling == SCALE_NONE ? 0 : scale_bytes(encoding->scale_type));
    define_number(out, "OFFSETS", encoding->offsets);
}
