/* Tells well-known kinds of file by their signatures, and archives by their members' names. */
#include "weights/files/other_kinds.h"

#include <fnmatch.h>
#include <string.h>

#include "weights/files/safetensors.h"

#define SAVE_NPZ "save the matrices with numpy.savez"
#define FROM_KERAS                                                                        \
    "load it in Keras, and run numpy.savez('m.npz', **{w.path: w.numpy() for w in model." \
    "weights})"
#define DECOMPRESS(program) "unpack it with " program ", and give the file that it holds"
#define LEGACY_GGML \
    "convert it to GGUF with llama.cpp's convert_llama_ggml_to_gguf.py, or download a GGUF"

#define SIGNATURE(at, magic, kind, remedy) {at, magic, sizeof(magic) - 1, kind, remedy}

/* The first match counts. Each is long enough, or as a .bin's header large enough, that no .bin
 * begins so. */
static const struct {
    size_t at;
    const char *magic;
    size_t length;
    const char *kind, *remedy;
} signatures[] = {
    SIGNATURE(0, "version https://git-lfs", "a Git LFS pointer, not the weights",
              "run 'git lfs pull'"),
    SIGNATURE(0, "\xff\xfe{", "JSON in UTF-16", "save it as UTF-8"),
    SIGNATURE(0, "\xfe\xff\0{", "JSON in UTF-16", "save it as UTF-8"),
    SIGNATURE(2, "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19",
              "a pickle in the legacy format of PyTorch before 1.6",
              "convert it with torch.save(torch.load(PATH, weights_only=True), 'new.pt')"),
    SIGNATURE(0, "MATLAB ", "a MATLAB file",
              "read it with scipy.io.loadmat, or h5py for version 7.3, and " SAVE_NPZ),
    SIGNATURE(0, "\x89HDF\r\n\x1a\n", "an HDF5 file",
              "read it with h5py and " SAVE_NPZ "; or if it is a model, " FROM_KERAS),
    SIGNATURE(4, "TFL3", "a TensorFlow Lite model",
              "convert it with python -m tf2onnx.convert --tflite PATH --output m.onnx"),
    SIGNATURE(4, "ORTM", "a model in ONNX Runtime's .ort format",
              "give the .onnx file that it was made from"),
    SIGNATURE(4, "ET12", "an ExecuTorch program", "save the model's state_dict() with torch.save"),
    SIGNATURE(0, "lmgg", "a GGML file, which came before GGUF", LEGACY_GGML),
    SIGNATURE(0, "fmgg", "a GGMF file, which came before GGUF", LEGACY_GGML),
    SIGNATURE(0, "tjgg", "a GGJT file, which came before GGUF", LEGACY_GGML),
    SIGNATURE(257, "ustar", "a tar archive, as NeMo's models are", DECOMPRESS("tar")),
    SIGNATURE(0, "\x1f\x8b\x08", "compressed with gzip", DECOMPRESS("gunzip")),
    SIGNATURE(0, "\x28\xb5\x2f\xfd", "compressed with Zstandard", DECOMPRESS("unzstd")),
    SIGNATURE(0, "\xfd\x37zXZ", "compressed with xz", DECOMPRESS("unxz")),
    SIGNATURE(4, "1AY&SY", "compressed with bzip2", DECOMPRESS("bunzip2"))};

static bool has_bytes_at(const mapped_file_t *map, size_t at, const char *magic, size_t length) {
    return at <= map->size && length <= map->size - at &&
           memcmp(map->bytes + at, magic, length) == 0;
}

/* A .bin of 640 rows begins as a pickle does, but its third byte is 0, which is no opcode. */
static bool is_pickle(const mapped_file_t *map) {
    return map->size > 2 && map->bytes[0] == 0x80 && map->bytes[1] >= 2 && map->bytes[1] <= 5 &&
           map->bytes[2] >= '(';
}

/* Its index is a LevelDB table, which ends with this number. */
static bool is_tensorflow_checkpoint(const mapped_file_t *map) {
    return has_bytes_at(map, map->size - 8, "\x57\xfb\x80\x8b\x24\x75\x47\xdb", 8);
}

/* A map, whose first key is a short word and whose first value is another map or an array. */
static bool is_flax_msgpack(const mapped_file_t *map) {
    if (map->size < 2 || map->bytes[0] >> 4 != 8 || map->bytes[1] >> 5 != 5)
        return false;
    const size_t end = 2 + (map->bytes[1] & 31u);
    for (size_t i = 2; i < end; i++)
        if (i >= map->size || map->bytes[i] < '0' || map->bytes[i] > 'z')
            return false;
    const uint8_t value = end > 3 && end < map->size ? map->bytes[end] : 0;
    return value >> 4 == 8 || value == 0xde || (value >= 0xc7 && value <= 0xc9);
}

static bool is_text(const mapped_file_t *map) {
    for (size_t i = 0; i < min_size(map->size, 64); i++)
        if (map->bytes[i] < ' ' && !(map->bytes[i] && strchr("\t\r\n", map->bytes[i])))
            return false;
    return true;
}

static status_t refuse(const char *kind, const char *remedy) {
    return FAIL(BAD_INPUT, "this is %s; %s", kind, remedy);
}

status_t refuse_other_kinds(const mapped_file_t *map) {
    if (map->size == 0)
        return FAIL(BAD_INPUT, "the file is empty; export or download it again");
    for (size_t i = 0; i < COUNT_OF(signatures); i++)
        if (has_bytes_at(map, signatures[i].at, signatures[i].magic, signatures[i].length))
            return refuse(signatures[i].kind, signatures[i].remedy);
    if (is_pickle(map))
        return refuse("a Python pickle, which cannot be read safely",
                      "if you trust it, load it in Python and " SAVE_NPZ " or as safetensors");
    if (is_tensorflow_checkpoint(map))
        return refuse("a TensorFlow checkpoint",
                      "read it with tf.train.load_checkpoint, and " SAVE_NPZ);
    if (is_flax_msgpack(map))
        return refuse("MessagePack, as Flax saves it",
                      "read it with flax.serialization.msgpack_restore, flatten it with "
                      "flax.traverse_util.flatten_dict(tree, sep='/'), and " SAVE_NPZ);
    if (is_text(map))
        return FAIL(BAD_INPUT,
                    "this looks like text, not a tensor; give a model's folder, a safetensors, "
                    "GGUF, PyTorch, ONNX, .npy, .npz or .bin file, or --shape for raw values");
    if (safetensors_header_too_long(map))
        return FAIL(BAD_INPUT, "its safetensors header is corrupt, or past the limit of %d bytes",
                    MAX_HEADER_BYTES);
    return OK;
}

status_t refuse_other_archives(const zip_archive_t *archive) {
    static const struct {
        const char *member, *kind, *remedy;
    } marks[] = {{"*/constants.pkl", "a TorchScript program",
                  "convert it with torch.save(torch.jit.load(PATH).state_dict(), 'new.pt')"},
                 {"*/archive_format", "a program from torch.export",
                  "convert it with torch.save(torch.export.load(PATH).state_dict, 'new.pt')"},
                 {"model.weights.h5", "a Keras model", FROM_KERAS}};
    for (size_t index = 0; index < archive->count; index++)
        for (size_t i = 0; i < COUNT_OF(marks); i++)
            if (fnmatch(marks[i].member, zip_member_name(archive, index), FNM_PATHNAME) == 0)
                return refuse(marks[i].kind, marks[i].remedy);
    return OK;
}
