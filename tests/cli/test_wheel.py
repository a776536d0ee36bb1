import os
import shutil
import subprocess
import sys
import zipfile
from importlib.metadata import distributions
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_a_built_wheel_is_complete_and_works_outside_the_checkout(tmp_path):
    project, site = tmp_path / "project", tmp_path / "site"
    shutil.copytree(ROOT / "fusec", project / "fusec", ignore=shutil.ignore_patterns("*.pyc"))
    expected = {str(path.relative_to(project)) for path in project.rglob("*") if path.is_file()}
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, project)
    build = "from setuptools import build_meta; build_meta.build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=project, check=True, capture_output=True)

    with zipfile.ZipFile(next(project.glob("dist/*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if name.startswith("fusec/")} == expected
        wheel.extractall(site)
    (metadata,) = (each.metadata for each in distributions(path=[str(site)]))
    assert metadata["Summary"] and "Environment :: Console" in metadata.get_all("Classifier")
    assert metadata["Description"].strip() == (ROOT / "README.md").read_text().strip()
    script = "import fusec.cli, sys; print(fusec.cli.__file__, file=sys.stderr); fusec.cli.main()"
    done = subprocess.run(
        [sys.executable, "-c", script, "compile", ROOT / "samples/models/softmax.fir"],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(site)},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, f"{site}/fusec/cli/__init__.py\n")
    assert "__global__" in (tmp_path / "softmax.cu").read_text()
