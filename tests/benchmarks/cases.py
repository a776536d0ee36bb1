"""The cases of the survey: a short-form text, its sizes, and how to draw its inputs.

A .fir file is a case if it has these comments; only the first is needed, and it may repeat.

    # sizes: M=8192 N=4096
    # tiny: M=3 N=40                            sizes that the simulator can run
    # data: ids = torch.randperm(V)[:M]         an input that is not plain noise
    # touched: table = M / V                    the part of a tensor that has to move
"""

import re
import tomllib
from pathlib import Path
from typing import NamedTuple

from fusec.pipeline import Options
from fusec.read import read_source

FOLDER = Path(__file__).parent
SAMPLES = FOLDER.parents[1] / "samples"
SETS = ("yardstick", "wide", "variations", "by_hand", "by_hand_unseen")


class Case(NamedTuple):
    group: str
    name: str
    text: str
    sizes: dict[str, int]
    unbound: bool = False  # the batch size is only hinted
    options: tuple = ()  # further fields of `Options`, as pairs

    @property
    def shape(self):
        return ",".join(f"{name}={size}" for name, size in self.sizes.items())

    def comments(self, kind):
        return dict(re.findall(rf"# {kind}: (\w+) = (.*)", self.text))

    def job(self, target):
        """The source and the options to compile it with."""
        source = read_source(self.text, self.name)
        named = re.search(r"# batch: (\w+)", self.text)
        first = source.fusion[source.fusion.inputs[0]]
        batch = {named[1]} if named else first.shape[0].names if first.shape else ()
        hints = {name: self.sizes[name] for name in batch if self.unbound}
        bind = {name: size for name, size in self.sizes.items() if name not in hints}
        return source, Options(self.name, (), bind, hints, target=target, **dict(self.options))


def _sizes(text):
    return {name: int(size) for name, size in re.findall(r"(\w+)=(\d+)", text)}


def file_cases(path, kind="sizes"):
    text = path.read_text()
    lines = re.findall(f"# {kind}:(.*)", text)
    return [Case(path.parent.name, path.stem, text, _sizes(line)) for line in lines]


def _listed_cases(group):
    for name, entry in tomllib.loads((FOLDER / f"{group}.toml").read_text()).items():
        if "sample" in entry:
            text = (SAMPLES / entry["sample"]).read_text()
        else:
            text = "Inputs: {inputs} Outputs: {outputs} %kernel_math {{ {math} }}".format(**entry)
        if "schedule" in entry:
            text += "\n%schedule {{\n{}\n}}".format(entry["schedule"].replace("; ", "\n"))
        text += "".join(f"\n# {comment}" for comment in entry.get("comments", ()))
        yield from (Case(group, name, text, _sizes(shape)) for shape in entry["shapes"])


def all_cases():
    wide = [case for path in sorted(FOLDER.glob("wide/*.fir")) for case in file_cases(path)]
    return [case for group in SETS for case in (wide if group == "wide" else _listed_cases(group))]


def find_cases(patterns):
    """Each pattern is a set, a fusion's name, SET/NAME, a .fir file or a folder of them."""
    known, found = all_cases(), []
    for pattern in patterns:
        some = [c for c in known if pattern in (c.group, c.name, f"{c.group}/{c.name}")]
        if not some and (path := Path(pattern)).exists():
            paths = sorted(path.glob("*.fir")) if path.is_dir() else [path]
            some = [case for each in paths for case in file_cases(each)]
        if not some:
            raise SystemExit(f"{pattern} names no case; the sets are {', '.join(SETS)}")
        found += some
    return found
