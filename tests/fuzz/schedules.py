"""Random schedules. Any step may be drawn, with arguments made up from its usage line."""

import re
from math import prod

from fusec.errors import Refusal
from fusec.ir.fusion import StepText
from fusec.schedule import STEPS, apply_steps

FACTORS = [1, 2, 2, 3, 4, 4, 5, 8, 8, 16, 32, 32, 64, 128]
TYPES = ["BIDx", "BIDx", "BIDy", "BIDz", "TIDx", "TIDx", "TIDx", "TIDy", "TIDz"]
TYPES += ["Vectorize", "Unroll", "Unswitch", "Serial"]
MOST_ITERATIONS = 3000  # splits that overshoot multiply the work of a simulated thread
FAVOURITES = ["split"] * 4 + ["merge", "parallelize", "computeAt"] * 3 + ["reorder", "rfactor"]


class Scheduler:
    """Keeps each step that is accepted, so that the next is drawn for the loops as they are."""

    def __init__(self, random, fusion, sizes):
        self.random, self.pick, self.fusion, self.sizes = random, random.choice, fusion, sizes
        self.steps = []

    def attempt(self, name, *arguments):
        self.steps.append(StepText(name, tuple(map(str, arguments))))
        try:
            fusion = apply_steps(self.fusion, self.steps[-1:])
        except Refusal:
            fusion = None
        if fusion and all(self.iterations(t) <= MOST_ITERATIONS for t in fusion.tensors.values()):
            self.fusion = fusion
        else:
            self.steps.pop()

    def iterations(self, tensor):
        return prod(max(1, axis.extent.evaluate(self.sizes)) for axis in tensor.loop)

    def tensor(self):
        tensors = [each for each in self.fusion.tensors.values() if not each.is_scalar]
        computed = [each for each in tensors if each.name not in self.fusion.inputs]
        reducing = [each for each in computed if any(axis.is_reduction for axis in each.loop)]
        outputs = [self.fusion[name] for name in self.fusion.outputs]
        return self.pick(self.pick([tensors, computed, reducing, reducing, outputs]) or tensors)

    def any_step(self, name=None, tensor=None):
        name = name or self.pick(self.pick([FAVOURITES, list(STEPS)]))
        tensor = self.fusion[tensor] if tensor else self.tensor()
        usage = STEPS[name].usage.replace("[,as=NAME]", "")
        usage = re.sub(r"\[(.*?)\]", lambda found: self.pick(["", "", found[1]]), usage)
        drawn = [self.arguments(name, word, tensor) for word in usage.split(",") if word]
        self.attempt(name, *(argument for each in drawn for argument in each))

    def arguments(self, step, word, tensor):
        rank = len(tensor.loop)
        if word == "AXIS...":
            axes = self.random.sample(range(rank), rank)
            return (
                axes if step == "reorder" else [a for a in axes if tensor.loop[a].is_reduction][:1]
            )
        if word.islower():
            return [self.pick(word.split("|"))]
        size = self.pick([*self.sizes, "1"])
        choices = {
            **dict.fromkeys(("T", "T...", "P"), (tensor.name,)),
            **dict.fromkeys(("AXIS", "AXIS2"), range(-1, rank)),
            **dict.fromkeys(("LEFT", "RIGHT"), range(4)),
            "C": [*self.fusion.consumers(tensor.name), *self.fusion.outputs],
            "POS": range(-1, rank + 1),
            "FACTOR": FACTORS,
            "WIDTH": [2, 4, 8],
            "N": [1, 2],
            "TYPE": TYPES,
            "COND": [f"{size} % 4 == 0", f"{size} <= 64", f"{size} >= 1"],
        }
        return [self.pick(choices[word])]

    def sometimes(self, probability, name, tensor=None):
        if self.random.random() < probability:
            self.any_step(name, tensor)

    def mark_a_loop(self, probability, name, on_blocks, step, *arguments):
        """Apply `step` to a block axis, or else to a serial one."""
        tensor = self.fusion[name]
        places = [
            place
            for place, axis in enumerate(tensor.loop)
            if (tensor.parallel_type(axis).is_block if on_blocks else axis not in tensor.parallel)
        ]
        if places and self.random.random() < probability:
            self.attempt(step, name, self.pick(places), *arguments)

    def as_a_person_would(self):
        """Tile a reference, spread that to the others, bind loops to threads, and inline."""
        for name in ("cache-after", "cache-before", "one-pass"):
            self.sometimes(0.2, name)
        reference = self.tensor().name
        for _ in range(self.random.randint(1, 5)):
            self.any_step(
                self.pick(["split"] * 6 + ["merge"] * 4 + ["reorder", "align", "swizzle"]),
                reference,
            )
        self.attempt("propagate-from", reference)
        self.sometimes(0.4, "rfactor", reference)
        rank = len(self.fusion[reference].loop)
        kinds = self.random.sample(["BIDx", "TIDx", self.pick(TYPES), self.pick(TYPES)], 4)
        for axis, kind in zip(self.random.sample(range(rank), rank), kinds, strict=False):
            self.attempt("parallelize", reference, axis, kind)
        self.attempt("parallelize-like", reference)
        self.mark_a_loop(0.25, reference, False, "parallelize", "Unswitch")
        for name in ("recompute", "set-memory", "segment", "cluster"):
            self.sometimes(0.25, name, reference if name == "cluster" else None)
        self.sometimes(0.85, self.pick(["inline-most", "inline-most", "inline-at", "computeAt"]))
        self.sometimes(0.15, "prefetch", reference)

    def tangle(self):
        """Transform one tensor over and over, so that loops mix parts of axes of every kind."""
        reference = self.tensor().name
        for _ in range(self.random.randint(2, 7)):
            name = self.pick(["split", "merge"] * 4 + ["reorder", "resize", "align", "swizzle"])
            if name == "split":
                axis = self.pick(range(-1, len(self.fusion[reference].loop)))
                side = self.pick([(), ("outer",)])
                self.attempt(name, reference, axis, self.pick(FACTORS[:6]), *side)
            else:
                self.any_step(name, reference)
        for name in ("propagate-from", "rfactor", "parallelize", "parallelize", "parallelize-like"):
            self.sometimes(0.3 if name == "rfactor" else 0.65, name, reference)
        self.sometimes(0.2, "set-memory")
        self.sometimes(0.7, self.pick(["inline-most", "inline-at", "computeAt"]))

    def generate(self):
        if self.random.random() < 0.6:
            self.as_a_person_would()
        for _ in range(self.pick([0, 1, 3] if self.steps else [3, 6, 12])):
            self.any_step()
        return self.steps
