"""Stands in for llama-bench and llama-perplexity. The test sets its figures, in `facts.json`."""

import json
import os
import sys
import time
from pathlib import Path

program = Path(sys.argv[0])
facts = json.loads((program.parent.parent / "facts.json").read_text())


def option(name, default=None):
    return sys.argv[sys.argv.index(name) + 1] if name in sys.argv else default


def numbers(name):
    return [int(number) for number in option(name).split(",") if number != "0"]


if program.parent.name == "ik":
    who = "ik" + option("-rtr") + option("-fa", "")
elif "GGML_BACKEND_PATH" in os.environ:
    who = "tuned" if "OPSCOPE_KERNELS" in os.environ else "plug-in"
elif "--no-repack" in sys.argv or option("--repack") == "0":
    who = "plain"
else:
    who = "no-fa" if option("-fa") == "off" else "default"

if buffer := facts["buffer"].get(who):
    print(f"load_tensors: {buffer} model buffer size =   100.00 MiB", file=sys.stderr)
print(facts["log"].get(who, ""), file=sys.stderr)
if who == facts["crashes"]:
    sys.exit("out of memory")

if program.name == "llama-perplexity":
    print(f"perplexity: calculating perplexity over {option('--chunks')} chunks", file=sys.stderr)
    if "--kl-divergence" in sys.argv:
        print(f"Mean PPL(Q)   : {facts['perplexity'][who]} ± 0.1")
        print(f"Mean    KLD:   {facts['divergence'][who]} ± 0.1")
        if (loss := program.with_name("lose-a-line")).exists():
            loss.unlink()
        else:
            print("Maximum KLD: 1")
    else:
        who = "f16" if option("-m").endswith("/f16") else who
        print(f"Final estimate: PPL = {facts['perplexity'][who]} +/- 0.1", file=sys.stderr)
    sys.exit()

(program.parent.parent / f"{os.getpid()}.pid").touch()
for threads in numbers("-t"):
    for prompt, generated in [(n, 0) for n in numbers("-p")] + [(0, n) for n in numbers("-n")]:
        ns = (prompt + generated) * 1e9 / (facts["rate"][who] * threads)
        test = {"n_threads": threads, "n_prompt": prompt, "n_gen": generated}
        print(json.dumps([test | {"samples_ns": [3 * ns, ns]}], indent=2)[1:-1], flush=True)
time.sleep(60)  # the benchmark must end it
