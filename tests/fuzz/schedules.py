"""Random schedules. Any step may be drawn, with arguments made up from its usage line."""

import re
from math import prod

from fusec.errors import Refusal
from fusec.ir.fusion import StepText
from fusec.ir.sizes import holds, unify_sizes
from fusec.schedule import STEPS, apply_steps, one_pass_candidates
from fusec.schedule.products import calls_of, with_calls

FACTORS = [1, 2, 2, 3, 4, 4, 5, 8, 8, 16, 32, 32, 64, 128]
TYPES = ["BIDx", "BIDx", "BIDy", "BIDz", "TIDx", "TIDx", "TIDx", "TIDy", "TIDz"]
TYPES += ["Vectorize", "Unroll", "Unswitch", "Serial"]
MOST_ITERATIONS = 3000  # splits that overshoot multiply the work of a simulated thread
REWRITES = ["hoist", "one-pass", "two-pass", "parts", "bfloat16-parts", "cublas"]
REWRITES += ["trim", "pad-scan", "flip-scan"]
FAVOURITES = ["split"] * 4 + ["merge", "parallelize", "computeAt"] * 3 + ["reorder", "rfactor"]


class Scheduler:
    """Keeps each step that is accepted, so that the next is drawn for the loops as they are."""

    def __init__(self, random, fusion, sizes):
        self.random, self.pick, self.fusion, self.sizes = random, random.choice, fusion, sizes
        self.steps, self.most = [], MOST_ITERATIONS

    def attempt(self, name, *arguments):
        self.steps.append(StepText(name, tuple(map(str, arguments))))
        try:
            fusion = apply_steps(self.fusion, self.steps[-1:])
            if calls_of(fusion):  # lowering would refuse all of a schedule that breaks a call
                with_calls(unify_sizes(fusion))
        except Refusal:
            fusion = None
        # Pieces outside their tensor, and a hoist out of an empty sum, have no value to compare.
        relied_on = fusion.assumptions[len(self.fusion.assumptions) :] if fusion else ()
        if name in ("pieces", "hoist") and not all(holds(each, self.sizes) for each in relied_on):
            fusion = None
        if fusion and all(self.iterations(t) <= self.most for t in fusion.tensors.values()):
            self.fusion = fusion
            return True
        self.steps.pop()
        return False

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
        return self.attempt(name, *(argument for each in drawn for argument in each))

    def arguments(self, step, word, tensor):
        rank = len(tensor.loop)
        if word == "AXIS...":
            axes = self.random.sample(range(rank), rank)
            return (
                axes if step == "reorder" else [a for a in axes if tensor.loop[a].is_reduction][:1]
            )
        if word == "SIZE...":
            return tensor.shape[::-1]
        if word == "T..." and self.chance(0.4):
            return self.fusion.outputs[-3:]
        if word.islower():
            return [self.pick(word.split("|"))]
        size = self.pick([*self.sizes, "1"])
        choices = {
            **dict.fromkeys(("T", "T...", "P"), (tensor.name,)),
            **dict.fromkeys(("AXIS", "AXIS2"), range(-1, rank)),
            **dict.fromkeys(("LEFT", "RIGHT", "BEFORE", "AFTER"), range(4)),
            "C": [*self.fusion.consumers(tensor.name), *self.fusion.outputs],
            "POS": range(-1, rank + 1),
            "FACTOR": FACTORS,
            "sm_NN": ["sm_80", "sm_90"],
            "SIZE": [1, 2, 3, 8],
            "WIDTH": [2, 4, 8],
            "N": [1, 2],
            "TYPE": TYPES,
            "COND": [f"{size} % 4 == 0", f"{size} <= 64", f"{size} >= 1"],
        }
        return [self.pick(choices[word])]

    def sometimes(self, probability, name, tensor=None):
        if self.chance(probability):
            self.any_step(name, tensor)

    def mark_a_loop(self, probability, name, on_blocks, step, *arguments):
        """Apply `step` to a block axis, or else to a serial one."""
        tensor = self.fusion[name]
        places = [
            place
            for place, axis in enumerate(tensor.loop)
            if (tensor.parallel_type(axis).is_block if on_blocks else axis not in tensor.parallel)
        ]
        if places and self.chance(probability):
            self.attempt(step, name, self.pick(places), *arguments)

    def as_a_person_would(self):
        """Tile a reference, spread that to the others, bind loops to threads, and inline."""
        for name in ("simplify", "cache-after", "cache-before"):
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

    def by_factors(self):
        """Cut equal axes alike into blocks, loops, threads and lanes, in all tensors with loops."""
        self.most = MOST_ITERATIONS * 8
        for name in one_pass_candidates(self.fusion):
            self.sometimes(0.7, "one-pass", name)
        self.attempt("recompute")
        blocks, threads = ["BIDz", "BIDy", "BIDx"], self.random.sample(["TIDz", "TIDy", "TIDx"], 3)
        cuts = {}

        def new_cut():
            """Types and extents, outermost first. One factor has what is left."""
            outer = [(blocks.pop(), self.pick([2, 3, 4]))] if blocks and self.chance(0.6) else []
            outer += [("Serial", self.pick([2, 3]))] * (self.chance(0.6) or not outer)
            inner = [("Unroll", self.pick([2, 3, 4]))] * self.chance(0.5)
            for _ in range(min(len(threads), self.pick([0, 1, 1, 1, 2]))):
                inner.append((threads.pop(), self.pick([2, 3, 4, 4, 8, 8, 16, 32, 64])))
            self.random.shuffle(inner)
            outer = outer[:: -1 if self.chance(0.15) else 1]
            inner += [("Vectorize", self.pick([2, 4]))] * self.chance(0.3)
            return outer + inner, self.random.randrange(len(outer)), self.chance(0.5)

        inlines = []
        for op in self.fusion.ops():
            name = op.results[0]
            if not (op.needs_loops or name in self.fusion.outputs):
                continue
            for place, axis in reversed(list(enumerate(self.fusion[name].loop))):
                if not axis.is_broadcast:
                    if axis.extent not in cuts:
                        cuts[axis.extent] = new_cut()
                    self.cut(name, place, *cuts[axis.extent])
            tensor = self.fusion[name]
            depth = {"Serial": 1, "Unroll": 2, "Vectorize": 3}
            keys = [depth.get(tensor.parallel_type(axis).name, 0) for axis in tensor.loop]
            self.attempt("reorder", name, *sorted(range(len(keys)), key=keys.__getitem__))
            if self.chance(0.15) and name not in self.fusion.outputs:
                self.attempt("set-memory", name, self.pick(["shared", "global"]))
            inlines += [name] * self.chance(0.5)
            self.mark_a_loop(0.1, name, False, "prefetch")
        for name in inlines:
            self.attempt("inline", name, self.random.randint(0, len(self.fusion[name].loop)))

    def cut(self, name, place, factors, free, is_cluster):
        known = len(self.steps), self.fusion
        steps = [("split", place, extent) for _, extent in reversed(factors[free + 1 :])]
        steps += [("split", place + k, factors[k][1], "outer") for k in range(free)]
        if all(self.attempt(step, name, *arguments) for step, *arguments in steps):
            for at, (kind, _) in enumerate(factors, place):
                self.attempt("parallelize", name, at, kind)
                if is_cluster and kind.startswith("BID") and not self.fusion[name].cluster:
                    self.attempt("cluster", name, at)
            tensor = self.fusion[name]
            own = [axis for axis in tensor.loop if not tensor.parallel_type(axis).is_launched]
            if self.iterations(tensor._replace(loop=own)) <= MOST_ITERATIONS // 6:
                return
        self.steps[known[0] :], self.fusion = [], known[1]

    def chance(self, probability):
        return self.random.random() < probability

    def rewrite(self):
        """These steps apply to few tensors, so each tensor is tried."""
        for step in REWRITES:
            names = [name for name in self.fusion.definitions if not self.fusion[name].is_scalar]
            self.random.shuffle(names)
            for name in names if self.chance(0.4) else ():
                if self.any_step(step, name):
                    break

    def generate(self):
        self.rewrite()
        if self.chance(0.35):
            self.by_factors()
            return
        if self.chance(0.6):
            self.as_a_person_would()
        for _ in range(self.pick([0, 1, 3] if self.steps else [3, 6, 12])):
            self.any_step()
