from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from fusec.cache_folder import cache_folder
from fusec.cuda import nvrtc
from fusec.runtime.cache import cached_cubin

SOURCE = 'extern "C" __global__ void k(float* x) { x[0] = 1; }'


@pytest.fixture
def builds(tmp_path, monkeypatch):
    """An empty cache, and the sources that are built."""
    monkeypatch.setenv("FUSEC_CACHE_DIR", str(tmp_path / "cache"))
    built, build = [], nvrtc.build
    monkeypatch.setattr(nvrtc, "build", lambda *given: built.append(given) or build(*given))
    return built


def test_the_key_has_the_source_the_architecture_and_the_compiler(builds, monkeypatch):
    assert cached_cubin(SOURCE, 90) == cached_cubin(SOURCE, 90) != cached_cubin(SOURCE, 80)
    assert len(builds) == 2
    cached_cubin(SOURCE.replace("1", "2"), 90)
    monkeypatch.setattr(nvrtc, "version", lambda: "another")
    cached_cubin(SOURCE, 90)
    assert len(builds) == 4


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:100], lambda b: b[:9] + b"?" + b[10:]]
)
def test_a_damaged_entry_is_rebuilt(builds, damage):
    cubin = cached_cubin(SOURCE, 90)
    (entry,) = Path(cache_folder("kernels")).iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert cached_cubin(SOURCE, 90) == cubin == cached_cubin(SOURCE, 90)
    assert len(builds) == 2


def test_a_folder_that_cannot_be_made_is_no_error(builds, tmp_path):
    (tmp_path / "cache").write_text("a file")
    assert cached_cubin(SOURCE, 90).startswith(b"\x7fELF")


def test_writers_at_once_leave_one_whole_entry(builds):
    with ThreadPoolExecutor(4) as pool:
        (cubin,) = set(pool.map(cached_cubin, [SOURCE] * 4, [90] * 4))
    builds.clear()
    assert len(list(Path(cache_folder("kernels")).iterdir())) == 1
    assert cached_cubin(SOURCE, 90) == cubin and not builds
