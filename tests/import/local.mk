## The importers' tests, and the script that has each quantizer's own library write their files.

EXTRA_DIST += tests/import/checking.py tests/import/packers.txt tests/import/saving.py \
    tests/import/test_accounting.py tests/import/test_adapters.py tests/import/test_orientation.py \
    tests/import/test_checkpoints.py tests/import/write.py tests/import/write_compressed.py \
    tests/import/write_gptq_awq.py tests/import/write_transformers.py
