/* Encodes tensor maps, by the rules in cuda.h. Only plain matrices are simulated. */
#include <string.h>

#include "ptxsim/driver/driver.h"
#include "ptxsim/tensor_map.h"

enum { CHUNK_BYTES = 16, MAX_BOX_SIDE = 256 };

static const uint8_t element_sizes[] = {
    [CU_TENSOR_MAP_DATA_TYPE_UINT8] = 1,   [CU_TENSOR_MAP_DATA_TYPE_UINT16] = 2,
    [CU_TENSOR_MAP_DATA_TYPE_UINT32] = 4,  [CU_TENSOR_MAP_DATA_TYPE_INT32] = 4,
    [CU_TENSOR_MAP_DATA_TYPE_UINT64] = 8,  [CU_TENSOR_MAP_DATA_TYPE_INT64] = 8,
    [CU_TENSOR_MAP_DATA_TYPE_FLOAT16] = 2, [CU_TENSOR_MAP_DATA_TYPE_FLOAT32] = 4,
    [CU_TENSOR_MAP_DATA_TYPE_FLOAT64] = 8, [CU_TENSOR_MAP_DATA_TYPE_BFLOAT16] = 2};

static CUresult check_map(const tensor_map_t *map) {
    const uint32_t box_bytes = map->box_width * map->element_bytes;
    TRY(require(map->address && (map->address | map->row_stride_bytes) % CHUNK_BYTES == 0,
                "a tensor's address and stride must be multiples of 16 bytes"));
    TRY(require(map->width - 1 <= UINT32_MAX && map->height - 1 <= UINT32_MAX,
                "a tensor's sides must be from 1 to 2^32"));
    TRY(require(map->row_stride_bytes >= map->width * map->element_bytes &&
                    map->row_stride_bytes < (uint64_t)1 << 40,
                "a tensor's stride must be at least its width, and below 2^40"));
    TRY(require(map->box_width - 1 < MAX_BOX_SIDE && map->box_height - 1 < MAX_BOX_SIDE,
                "a box's sides must be from 1 to 256"));
    TRY(require(box_bytes % CHUNK_BYTES == 0, "a box's width must be a multiple of 16 bytes"));
    return require(map->swizzle_bytes == CHUNK_BYTES || box_bytes == map->swizzle_bytes,
                   "a swizzled box must be as wide as the swizzle");
}

CUresult cuTensorMapEncodeTiled(CUtensorMap *tensorMap, CUtensorMapDataType tensorDataType,
                                cuuint32_t tensorRank, void *globalAddress,
                                const cuuint64_t *globalDim, const cuuint64_t *globalStrides,
                                const cuuint32_t *boxDim, const cuuint32_t *elementStrides,
                                CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion l2Promotion,
                                CUtensorMapFloatOOBfill oobFill) {
    ENTER(NEEDS_CONTEXT);
    TRY(require(tensorMap && globalDim && globalStrides && boxDim && elementStrides,
                "a tensor map or one of its arrays is NULL"));
    TRY(require((uintptr_t)tensorMap % TENSOR_MAP_ALIGNMENT == 0,
                "a tensor map must be aligned to 64 bytes"));
    TRY(require(l2Promotion <= CU_TENSOR_MAP_L2_PROMOTION_L2_256B, "there is no such promotion"));
    if (model_of(current_context()->device)->architecture < 90)
        return fail(CUDA_ERROR_NOT_SUPPORTED, "tensor maps need sm_90");
    if (tensorRank != 2 || (size_t)tensorDataType >= sizeof element_sizes || interleave ||
        oobFill || swizzle > CU_TENSOR_MAP_SWIZZLE_128B || elementStrides[0] != 1 ||
        elementStrides[1] != 1)
        return fail(CUDA_ERROR_NOT_SUPPORTED, "only plain tensor maps of rank 2 are simulated");
    const tensor_map_t map = {.mark = TENSOR_MAP_MARK,
                              .element_bytes = element_sizes[tensorDataType],
                              .address = (uintptr_t)globalAddress,
                              .width = globalDim[0],
                              .height = globalDim[1],
                              .row_stride_bytes = globalStrides[0],
                              .box_width = boxDim[0],
                              .box_height = boxDim[1],
                              .swizzle_bytes = (uint32_t)CHUNK_BYTES << swizzle};
    TRY(check_map(&map));
    memset(tensorMap, 0, sizeof *tensorMap);
    memcpy(tensorMap, &map, sizeof map);
    return CUDA_SUCCESS;
}
