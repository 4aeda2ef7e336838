import pytest
import torch
from common.training import seed_everything


@pytest.fixture(autouse=True)
def one_thread():
    """These networks are too small to gain from threads, which are very slow on a busy machine."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(autouse=True)
def seeded():
    seed_everything(0)


@pytest.fixture
def save(tmp_path):
    def write(text, name="input", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write
