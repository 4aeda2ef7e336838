import pytest

from sparsemap._backends import torch_rows


@pytest.fixture(params=["kernel", "device"])
def route(request, monkeypatch):
    """On the device route, CPU tensors take the path that other devices do."""
    if request.param == "device":
        monkeypatch.setattr(torch_rows, "on_host", lambda tensor: False)
    return request.param
