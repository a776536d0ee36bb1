"""The flags and the Python entry take the same values for sizes."""

import pytest

import fusec

TEXT = "Inputs:\n  x: float[N]\n  k: int8\nOutputs:\n  y\n%kernel_math { y = x + k; }"


@pytest.mark.parametrize(("name", "legal", "illegal"), [("k", -128, 128), ("N", 0, -1)])
def test_a_bound_value_must_fit_its_type(cli, name, legal, illegal):
    cli(f"print - --bind {name}={legal}", stdin=TEXT)
    fusec.compile(TEXT, bind={name: legal}, device="sim")
    assert f"from {legal} to" in cli(f"print - --bind {name}={illegal}", 1, TEXT).stderr
    with pytest.raises(fusec.Refusal, match=f"from {legal} to"):
        fusec.compile(TEXT, bind={name: illegal}, device="sim")
