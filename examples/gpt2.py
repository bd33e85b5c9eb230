#!/usr/bin/env python3
"""GPT-2 continues a prompt, with its linear layers run from a bundle.

pip install '.[torch]' transformers
hf download openai-community/gpt2 config.json model.safetensors tokenizer.json --local-dir gpt2
opscope-gen gpt2
examples/gpt2.py gpt2 gpt2.opscope "The fastest way to multiply matrices is"
"""

import sys

from transformers import AutoTokenizer, GPT2LMHeadModel

import opscope.torch

if len(sys.argv) != 4:
    sys.exit(f"usage: {sys.argv[0]} MODEL BUNDLE PROMPT")
folder, bundle, prompt = sys.argv[1:]

model = GPT2LMHeadModel.from_pretrained(folder)
print(opscope.torch.swap(model, bundle), file=sys.stderr)

tokenizer = AutoTokenizer.from_pretrained(folder)
inputs = tokenizer(prompt, return_tensors="pt")
tokens = model.generate(**inputs, max_new_tokens=60, no_repeat_ngram_size=3)
print(tokenizer.decode(tokens[0]))
