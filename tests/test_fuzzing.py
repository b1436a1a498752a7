import pytest
from fuzzing import KINDS, attempt


@pytest.mark.parametrize("kind", KINDS)
def test_a_damaged_file_is_read_or_refused(kind, tmp_path):
    whole = [attempt(kind, n, tmp_path / f"whole{n}", lambda data, _: data) for n in range(3)]
    assert any(set(statuses) == {0} for statuses in whole)  # Some cfgs have no head.
    assert 1 in [status for n in range(20) for status in attempt(kind, n, tmp_path / str(n))]
