/* ONNX models, as far as the rows' values. An input is a model, and then after "\n@@" the file
 * called "data" that may hold its external data. */
#include "base/log.h"
#include "tests/fuzz/models.h"

void fuzz(const uint8_t *bytes, size_t size) {
    log_set_level(LOG_QUIET);
    input_t rest = {bytes, size};
    const input_t model = take_until(&rest, "\n@@");
    put_file("model.onnx", model.bytes, model.size);
    put_file("data", rest.bytes, rest.size);
    read_model(&(weights_request_t){.path = "model.onnx"});
}
