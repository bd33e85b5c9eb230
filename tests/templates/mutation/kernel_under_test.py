"""Puts mutants into one kernel, and has opscope-gen verify that kernel and no other.

A search would go on to another candidate. So a lock file names the kernel, and the run is --locked.
"""

import json
import re
import shutil
import subprocess
from functools import cached_property

from comparison import CALLS, SEEDS, Results, inputs
from support.helpers import BUILD, run
from support.lavapipe import NEWER, lavapipe, newer_lavapipe

# Rounding X and Y costs a correct kernel no more than this against NumPy.
MAX_ERRORS = {"float": 0.01, "mx-e2m1": 0.25}
# Symbols, which are named after the source, and the copies of constants that NVRTC leaves unused.
NOT_CODE = re.compile(rb"opscope_[0-9a-f]+|\n\.global \.align .*")


def without_numbers(assembly):
    """SPIR-V's function, with what it declares numbered in order, and the rest known by content."""
    declarations, function = assembly.split("OpFunction ", 1)
    known = {}
    for number, text in re.findall(r"(%\d+) = (.+)\n", declarations):
        known[number] = hash(re.sub(r"%\d+", lambda used: str(known.get(used[0])), text))
    return [
        known.setdefault(word, place) if word[0] == "%" else word
        for place, word in enumerate(function.split())
    ]


class KernelUnderTest:
    def __init__(self, target, spec, folder, cache):
        self.target, self.spec, self.folder = target, spec, folder
        self.is_newer = spec.arch.startswith("matrix")
        driver = newer_lavapipe() if self.is_newer else lavapipe()
        self.env = {**driver, "OPSCOPE_CACHE_DIR": str(cache), "VK_INSTANCE_LAYERS": ""}
        folder.mkdir(parents=True, exist_ok=True)
        self.options = (
            *("--tensor", "w", *spec.write_weights(folder / "w"), "--target", target),
            *("--arch", spec.arch, "--activations", spec.activations),
            *("--io-type", spec.io_type, "--batch", str(spec.batch), "--threads", "2"),
            *("--require-verified", "any", "--lock", "w.lock"),
        )
        self.lock = self.first_lock()
        (self.device,) = self.lock["devices"].values()
        (self.winner,) = self.device["winners"].values()
        original = json.loads(self.run(None, statuses=(0,)).stdout)
        self.name, self.templates = original["kernel"], original["templates"]
        self.winner["kernel"] = self.name
        self.code = self.take_code()

    def call(self, program, *arguments, statuses=(0, 1)):
        done = subprocess.run(
            [BUILD / (program + "-newer" * self.is_newer), *arguments],
            cwd=self.folder,
            env=self.env,
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
        )
        assert done.returncode in statuses, f"{self.spec}: {done.stderr}"
        return done

    def first_lock(self):
        (self.folder / "w.lock").unlink(missing_ok=True)
        self.call("opscope-gen", *self.options, "--time-limit", "0", statuses=(0,))
        return json.loads((self.folder / "w.lock").read_text())

    def plant(self, mutant):
        """Returns the folder of templates, or None for the original."""
        if not mutant:
            return None
        shutil.rmtree(self.folder / "templates", ignore_errors=True)
        path = self.folder / "templates" / mutant.template
        path.parent.mkdir(parents=True)
        path.write_text(mutant.text)
        return "templates"

    def run(self, mutant, *files, bitcode_only=False, statuses=(0, 1)):
        (tensor,) = self.lock["tensors"].values()
        n, k = self.spec.shape
        request = vars(self.spec) | {"target": self.target, "n": n, "k": k}
        request |= {"storage": tensor["format"], "processors": self.device["processors"]}
        request |= {"templates": self.plant(mutant), "calls": CALLS, "seeds": SEEDS}
        request |= {"bitcode_only": bitcode_only}
        (self.folder / "kernel.json").write_text(json.dumps(request))
        return self.call("mutation-runner", "kernel.json", *files, statuses=statuses)

    def take_code(self):
        """The runner's last code, without symbols and ids that vary with the source."""
        units = sorted(self.folder.glob("*.unit"))
        if self.target == "vulkan":
            tools = f"{NEWER}/bin/" * self.is_newer
            code = [
                without_numbers(run(f"{tools}spirv-dis", "--raw-id", unit).stdout) for unit in units
            ]
        else:
            code = [NOT_CODE.sub(b"", unit.read_bytes()) for unit in units]
        for unit in units:
            unit.unlink()
        return code

    def code_of(self, mutant, bitcode_only=False):
        """None if it does not compile."""
        return None if self.run(mutant, bitcode_only=bitcode_only).returncode else self.take_code()

    @cached_property
    def original_bitcode(self):
        return self.code_of(None, bitcode_only=True)

    def effect_of(self, mutant):
        """On the code: "inert", "invalid" or "live"."""
        if mutant.template not in self.templates or (
            self.target == "cpu"
            and self.code_of(mutant, bitcode_only=True) == self.original_bitcode
        ):
            return "inert"
        code = self.code_of(mutant)
        return "inert" if code == self.code else "live" if code else "invalid"

    def rejection(self, mutant):
        """Why verification rejects the kernel, or None.

        Two short runs come first, which name the new digests of the templates and of the code.
        """
        planted = ("--template-dir", self.plant(mutant)) if mutant else ()
        holders = {"templates": self.device["setting"], "code": self.winner}
        while True:
            (self.folder / "w.lock").write_text(json.dumps(self.lock))
            done = self.call("opscope-gen", *self.options, *planted, "--locked", "--json")
            error = json.loads(done.stdout).get("error", "")
            if selftest := re.search(r"warning: (\S+ fails on .*)", done.stderr):
                return selftest[1]
            drift = re.search(r"(templates|code) was \w+, and is (\w+)", error)
            if not drift:
                break
            holders.pop(drift[1])[drift[1]] = drift[2]
        if not error or "the portable fallback: " in error:  # which is another kernel
            return None
        _, is_named, reason = error.partition(f"{self.name}: ")
        assert is_named, f"{self.spec}: {error}"
        return reason

    def results(self, mutant):
        """The mutant's outputs; or what went wrong, as text."""
        inputs(self.spec.shape[1], self.spec.io_type)[0].tofile(self.folder / "x")
        done = self.run(mutant, "x", "y")
        return done.stderr.strip() if done.returncode else Results(self.folder / "y", self.spec)

    def is_near_numpy(self, results):
        return results.error() < MAX_ERRORS.get(self.spec.activations, 0.06)

    @cached_property
    def original_results(self):
        results = self.results(None)
        assert not isinstance(results, str), f"{self.spec}: {results}"
        assert self.is_near_numpy(results), f"{self.spec}: {results.error()} from NumPy"
        return results

    @cached_property
    def passes_unmutated(self):
        """Otherwise a rejection would say nothing of the mutant."""
        return self.rejection(None) is None

    def evaluate(self, mutant):
        """An outcome: "rejected", or how a survivor compares with the original; and the details."""
        assert self.passes_unmutated, f"{self.spec} is rejected with no mutant"
        if rejection := self.rejection(mutant):
            return "rejected", rejection
        results = self.results(mutant)
        if isinstance(results, str):
            return "changed", results
        outcome, detail = results.compare(self.original_results)
        return outcome if self.is_near_numpy(results) else "changed", detail
