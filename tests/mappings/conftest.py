import pytest

from sparsemap.mappings import _torch


@pytest.fixture(params=["kernel", "device"])
def route(request, monkeypatch):
    """On the device route, CPU tensors take the path that other devices do."""
    if request.param == "device":
        monkeypatch.setattr(_torch, "on_host", lambda tensor: False)
    return request.param
