"""Writes every case into the current folder, in one process because torch is slow to import."""

import torch
import write_compressed
import write_gptq_awq
import write_models
import write_transformers

for write in (
    write_transformers.write_fp8,
    write_transformers.write_gpt_oss,
    write_transformers.write_bitsandbytes,
    write_transformers.write_bitnet,
    write_transformers.write_lora,
    write_transformers.write_converted_pissa,
    write_transformers.write_parametrized,
    write_compressed.write_today,
    write_compressed.write_rotated,
    write_compressed.write_model,
    write_models.write_modelopt,
    write_models.write_auto_round,
    write_models.write_mlx,
    # These load older libraries, which those above must not find.
    write_compressed.write_old,
    write_gptq_awq.write_gptq,
    write_gptq_awq.write_awq,
    write_gptq_awq.write_gptqmodel_fp8,
):
    torch.manual_seed(0)
    write()
