"""A tiny BERT with random weights, saved in a folder, for the examples' --encoder option."""

import string

import torch
from transformers import BertConfig, BertModel, BertTokenizer


def save_tiny_encoder(folder, positions=64, words=()):
    """Its word pieces are single letters, and any `words`. Returns the name to load it by."""
    letters = string.ascii_lowercase + string.digits + ".,"
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{letter}" for letter in letters), *words]
    vocabulary = {piece: index for index, piece in enumerate(dict.fromkeys(pieces))}
    BertTokenizer(vocab=vocabulary).save_pretrained(folder)
    config = BertConfig(
        vocab_size=len(vocabulary),
        hidden_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=32,
        max_position_embeddings=positions,
    )
    with torch.random.fork_rng():
        torch.manual_seed(0)
        BertModel(config).save_pretrained(folder)
    return str(folder)
