"""The named-entity taggers learn, reload and tag new files, and their heads score what they claim to."""

import itertools
import sys

import ner
import pytest
import torch
from common.encoder import to_pieces
from common.entities import entities_of, entity_scores, format_sentence, generate_sentences, read_iob2
from common.entity_heads import HEADS, CRFHead, SegmentsHead, tag_names
from common.entity_tagger import EntityTaggerConfig, load_tagger
from common.files import InputError
from common.layers import pad
from support.example_files import printed_test_scores
from support.tiny_encoder import save_tiny_encoder

NAMES = tag_names(["A", "B"])
CONFIG = EntityTaggerConfig(id2label=dict(enumerate(NAMES)), longest_entity=3)


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return save_tiny_encoder(tmp_path_factory.mktemp("encoder"), positions=32)


@pytest.fixture
def data(save):
    return str(save("".join(map(format_sentence, generate_sentences(40)))))


def iob2_paths(length):
    """Every sequence of tags in which an I continues an entity of its type."""
    for path in itertools.product(range(len(NAMES)), repeat=length):
        names = ["O", *(NAMES[tag] for tag in path)]
        if all(tag[0] != "I" or previous[1:] == tag[1:] for previous, tag in itertools.pairwise(names)):
            yield path


def test_every_head_learns_from_half_of_the_tags(capsys):
    ner.main(["--hide", "0.5"])
    scores = printed_test_scores(capsys)
    assert len(scores) == len(HEADS) and min(scores) > 70


@pytest.mark.parametrize("gold", [[[1, 2, 0, 3], [3, 4]], [[-100, 2, -100, 4], [-100, -100]], [[0, -100, 1, 2], [1]]])
def test_the_crf_loss_is_the_marginal_likelihood_of_the_known_tags(gold):
    head, scores = CRFHead(CONFIG).double(), torch.randn(2, 4, len(NAMES), dtype=torch.float64, requires_grad=True)
    crf, expected = head.crf, 0
    for item, tags in zip(scores, gold, strict=True):
        paths = torch.tensor(list(iob2_paths(len(tags))))
        totals = item[range(len(tags)), paths].sum(1) + crf.transitions[paths[:, :-1], paths[:, 1:]].sum(1)
        totals = totals + crf.start_transitions[paths[:, 0]] + crf.end_transitions[paths[:, -1]]
        agrees = ((paths == torch.tensor(tags)) | (torch.tensor(tags) == -100)).all(1)
        expected = expected - totals.softmax(0)[agrees].sum().log() / 2
    loss, inputs = head.loss(scores, pad(gold), torch.tensor([len(tags) for tags in gold])), [scores, *crf.parameters()]
    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(torch.autograd.grad(loss, inputs), torch.autograd.grad(expected, inputs))


def test_the_segments_head_finds_the_tags_with_the_best_score():
    head, scores, lengths = SegmentsHead(CONFIG), torch.randn(12, 4, 7), torch.tensor([4, 4, 4, 3, 2, 1] * 2)
    head.requires_grad_(False).width_scores.normal_()

    def total(item, path):
        entities = entities_of([NAMES[tag] for tag in path])
        if any(last - first >= 3 for first, last, _ in entities):
            return -torch.inf
        labels = [(tag + 1) // 2 for tag in path if NAMES[tag][0] != "I"]
        return (
            item[range(len(path)), path].sum()
            + head.tagger.transitions[labels[:-1], labels[1:]].sum()
            + sum(item[last, 5 + "AB".index(kind)] for _, last, kind in entities)
            + sum(head.width_scores[last - first, "AB".index(kind)] for first, last, kind in entities)
        )

    for item, found in zip(scores, head.decode(scores, lengths), strict=True):
        assert tuple(found) == max(iob2_paths(len(found)), key=lambda path, item=item: total(item, path))


@pytest.mark.parametrize("head", HEADS)
def test_a_reloaded_model_tags_the_same(head, encoder, data, tmp_path, capsys):
    folder, first, second = (tmp_path / name for name in ("model", "first", "second"))
    training = ["--encoder", encoder, "--head", head, "--train", data, "--hold-out", "8", "--epochs", "2"]
    ner.main([*training, "--test", data, "--save", str(folder), "--output", str(first)])
    ner.main(["--load", str(folder), "--test", data, "--output", str(second)])
    gold, tagged = read_iob2(tmp_path / "input"), read_iob2(first)
    assert tagged == read_iob2(second) and [s.words for s in tagged] == [s.words for s in gold]
    assert printed_test_scores(capsys) == [round(entity_scores(gold, tagged).f1, 1)] * 2

    # Tags could agree by luck, so the weights are compared too, through the loss.
    tokenizer, model = load_tagger(folder)
    for weights in model.head.parameters():
        weights.data += torch.randn_like(weights)
    model.save_pretrained(tmp_path / "again")
    pieces = to_pieces(tokenizer, model.config.encoder_config, [["ask", "Jordan", "now"], ["soon"]])
    inputs = {**pieces._asdict(), "labels": pad([[-100, 1, 0], [0]])}
    reloaded = type(model).from_pretrained(tmp_path / "again")
    assert reloaded(**inputs).loss == model(**inputs).loss > 0
    with pytest.raises(InputError, match=r"not a folder with a tokenizer\.json"):
        load_tagger(tmp_path / "again")


def test_long_entities_and_files_with_unknown_tags(encoder, save, tmp_path, capsys):
    long = "1\tthe\t_\n" + "".join(f"{number}\tword\tI-ORG\n" for number in range(2, 13))
    train, dev = str(save(long)), str(save("1\ta\tB-ORG\n", "dev"))
    files = ["--train", train, "--dev", dev, "--test", train, "--output", str(tmp_path / "output")]
    ner.main([*files, "--encoder", encoder, "--head", "segments", "--epochs", "1", "--bf16"])
    assert "not scored" in capsys.readouterr().out
    (tagged,) = read_iob2(tmp_path / "output")
    assert len(tagged.tags) == 12 and "_" not in tagged.tags


def test_pytorch_crf_is_optional(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "torchcrf", None)
    assert ner.read_options([]).head == ["tagger", "segments"]
    assert "pytorch-crf, which is not installed" in capsys.readouterr().out
    with pytest.raises(SystemExit):
        ner.main(["--head", "crf"])
    assert "pip install pytorch-crf" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("--train a --test b", "give --train, --test, and --dev or --hold-out"),
        ("--load a", "--load needs --test"),
        ("--load a --test b --hide 0.5", "--hide is for training"),
        ("--head tagger crf --save a", "take one --head"),
        ("--encoder a --save a", "would overwrite the encoder"),
        ("--hide 1", "below 1"),
    ],
)
def test_options_that_do_not_go_together(command, message, capsys):
    with pytest.raises(SystemExit):
        ner.main(command.split())
    assert message in capsys.readouterr().err


def test_unusable_inputs_get_their_cause(encoder, data, save, tmp_path):
    plain, partial = str(save("1\ta\tO\n", "plain")), str(save("1\ta\tB-X\n2\tb\t_\n", "partial"))
    for command, message in [
        (["--train", data, "--hold-out", "40"], "leaves none of 40 sentences"),
        (["--train", plain, "--dev", data], "plain: no known tag marks an entity"),
        (["--train", data, "--dev", plain], "plain: the dev sentences .* need some entities"),
        (["--train", data, "--dev", partial], "partial: the dev sentences .* no unknown tags"),
        (["--train", data, "--dev", data, "--output", data], "would overwrite"),
        (["--load", encoder], "holds a model of type bert"),
        (["--load", str(tmp_path / "absent")], "not a folder with a config.json"),
    ]:
        with pytest.raises(InputError, match=message):
            ner.main([*command, "--test", data])
