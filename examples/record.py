#!/usr/bin/env python3
"""Runs a language model on a text, and saves each layer's inputs for opscope-gen --calibration.

See docs/guides/choosing-a-format.md. Needs the opscope package, torch and transformers.
"""

import sys
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import opscope.torch

CONTEXT, MAX_CONTEXTS = 512, 8

if len(sys.argv) != 4:
    sys.exit(f"usage: {sys.argv[0]} MODEL TEXT OUTPUT.safetensors")
folder, text, output = sys.argv[1:]

model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
tokenizer = AutoTokenizer.from_pretrained(folder)
tokens = tokenizer(Path(text).read_text("utf-8"), return_tensors="pt", verbose=False).input_ids

with opscope.torch.Recorder(model) as recorder, torch.no_grad():
    for context in tokens.split(CONTEXT, dim=1)[:MAX_CONTEXTS]:
        model(context)

missing = recorder.save(output, checkpoint=folder)
print(f"Wrote {output}.")
for name in missing:
    print(f"{name} has no inputs: give opscope-gen --exclude {name}")
