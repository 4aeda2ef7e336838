"""The network parts and the training loop that the examples share."""

import torch
from common.layers import BiLSTM
from common.training import backpropagate


def test_bilstm_ignores_padding(rng):
    layer, states = BiLSTM(3, 4).double(), torch.tensor(rng.normal(size=(2, 6, 3)))
    torch.testing.assert_close(layer(states, torch.tensor([6, 4]))[1:, :4], layer(states[1:, :4], torch.tensor([4])))


def test_backpropagate_reaches_the_model_and_the_weights_in_the_loss():
    in_model, in_loss = torch.tensor(2.0, requires_grad=True), torch.tensor(3.0, requires_grad=True)
    value, _ = backpropagate(in_model**2, lambda output, batch: output * in_loss * batch, 5)
    assert (value, in_model.grad, in_loss.grad) == (60, 60, 20)
