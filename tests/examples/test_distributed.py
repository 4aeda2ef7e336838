"""The parser trains under torchrun, with two gloo processes on loopback. Run as a script, this is one of them."""

import os
import re
import subprocess
import sys
from pathlib import Path

import parse
import pytest
import torch
from common import training
from common.biaffine import Parser, settings_for
from common.treebank import generate_treebank, read_treebank

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")


def one_step(batch_size):
    """The gradients of one step on 8 sentences, in float64 and without dropout."""
    training.seed_everything(0)
    sentences = generate_treebank(8)
    parser = Parser(settings_for(sentences)._replace(width=16)).double().eval()
    batches = [parser.encode(group) for group in training.in_groups(sentences, batch_size)]
    training.fit(
        parser, lambda: batches, parse.loss_function("margin"), lambda _: 0.0, metric="UAS", epochs=1, learning_rate=0.1
    )
    return {name: weights.grad for name, weights in parser.named_parameters()}


def torchrun(*arguments):
    folders = os.pathsep.join(os.path.abspath(folder) for folder in sys.path)
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    result = subprocess.run(
        [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", *loopback, *map(str, arguments)],
        env={**os.environ, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "PYTHONPATH": folders},
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_two_processes_get_the_gradients_of_one(tmp_path):
    torchrun(__file__, tmp_path)
    expected = one_step(batch_size=8)
    assert all(gradient.any() for name, gradient in expected.items() if "bilinear.bias" not in name)
    for rank in range(2):
        torch.testing.assert_close(torch.load(tmp_path / f"{rank}.pt", weights_only=True), expected)


def test_the_parser_learns_and_reports_once(tmp_path):
    printed = torchrun(parse.__file__, "--epochs=3", f"--output={tmp_path / 'parsed'}")
    (score,) = re.findall(r"test UAS ([\d.]+)", printed)
    assert float(score) > 75
    assert len(read_treebank(tmp_path / "parsed")) == 64


@pytest.mark.parametrize(("batches", "shares"), [("abcd", ["ad", "ba", "cb"]), ("a", ["a"] * 3), ("", [""] * 3)])
def test_all_processes_take_as_many_steps(monkeypatch, batches, shares):
    monkeypatch.setattr(training, "world_size", lambda: 3)
    for rank, share in enumerate(shares):
        monkeypatch.setattr(training, "rank", lambda rank=rank: rank)
        assert training.own_share(batches) == list(share)


if __name__ == "__main__":
    with training.process_group():
        torch.save(one_step(batch_size=4), Path(sys.argv[1]) / f"{training.rank()}.pt")
