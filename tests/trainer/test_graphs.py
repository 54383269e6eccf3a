import pytest
from torch import nn

from kinesight.errors import DataError
from kinesight_trainer.graphs import export_head


def test_a_head_too_large_for_one_file_is_refused(tmp_path):
    head = nn.Linear(150_000, 4096, device="meta")
    with pytest.raises(DataError, match=r"2\.5 GB.*fewer classes"):
        export_head(head, {}, tmp_path / "head.onnx")
    assert not list(tmp_path.iterdir())
