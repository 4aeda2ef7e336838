"""The examples' readers take files as people save them, and name the file and line of a real error."""

import pytest
from arff import read_arff
from files import InputError
from treebank import format_prediction, read_treebank

TREEBANK = """\
# text = Hà Nội đẹp
1\tHà  Nội\t_\tNOUN\tNp\t_\t2\tnsubj\t_\t_
2\tđẹp\t_\tADJ\t_\t_\t0\troot\t_\tGloss=fair\u2028fine

1-2\tdel\t_\t_\t_\t_\t_\t_\t_\t_
1\t#\t_\tADP\t_\t_\t2\tcase\t_\t_
2\t"\t_\tDET\t_\t_\t0\troot\t_\t_

"""
WORDS = [[("Hà  Nội", "NOUN", "Np", 2), ("đẹp", "ADJ", "_", 0)], [("#", "ADP", "_", 2), ('"', "DET", "_", 0)]]

HEADER = """\
% café
@relation toy
@attribute '50% {off}' numeric
@ATTRIBUTE b REAL % a comment
@attribute x {0,1}
@attribute y { '0', '1' }
@data
"""
ARFF = HEADER + "{0 2.5, 3 1}\n0, -1e3, '1', 0 % a comment\n{}\n"

SAVED_AS = {
    "clean": lambda text: text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "no final newline": lambda text: text.rstrip("\n"),
    "spare blank lines": lambda text: "\n" + text.replace("\n\n", "\n \n\n") + "\n\n",
    "trailing blanks": lambda text: text.replace("\n", " \t\n"),
    "all that Windows does": lambda text: "\ufeff" + text.rstrip("\n").replace("\n", "\r\n"),
}


@pytest.fixture
def save(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "input").write_bytes(text.encode(encoding))
        return tmp_path / "input"

    return write


@pytest.mark.parametrize("way", SAVED_AS)
def test_treebanks(save, way):
    sentences = read_treebank(save(SAVED_AS[way](TREEBANK)))
    assert [[word[:4] for word in sentence.words] for sentence in sentences] == WORDS
    written = "".join(format_prediction(sentence, sentence.heads) for sentence in sentences)
    assert written == TREEBANK.replace("nsubj", "dep").replace("case", "dep")


@pytest.mark.parametrize("way", SAVED_AS)
def test_arff(save, way):
    data = read_arff(save(SAVED_AS[way](ARFF)), labels=2)
    assert data.features.tolist() == [[2.5, 0], [0, -1000], [0, 0]]
    assert data.labels.tolist() == [[0, 1], [1, 0], [0, 0]]


@pytest.mark.parametrize("way", ["clean", "CR", "all that Windows does"])
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\t#\t_", "\t#", "line 6: expected 10 columns .* found 9"),
        ("\t2\tcase", "\t\tcase", "line 6: the head is empty"),
        ("\t2\tcase", "\t2.0\tcase", "line 6: .*'2.0'"),
        ("1\t#", "1.\t#", r"line 6: .*'1\.'"),
        ("fine\n\n", "fine\n", "line 5: expected word 3 or a blank line"),
        ("\n2\tđẹp", "\n\n2\tđẹp", "line 2: head 2 is past .* ends on line 2"),
        ("1-2", "\ufeff# a second file\n1-2", r"line 5: .*'\\ufeff# a second file'"),
    ],
)
def test_treebank_errors(save, way, old, new, message):
    with pytest.raises(InputError, match=f"input, {message}"):
        read_treebank(save(SAVED_AS[way](TREEBANK.replace(old, new))))


@pytest.mark.parametrize("way", ["clean", "CR", "all that Windows does"])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "1,,2,0,1", "line 8: expected 4 values, found 5"),
        (HEADER + "1,,0,1", "line 8: attribute 1 must be a number, not ''"),
        (HEADER + "1,?,0,1", "line 8: attribute 1 must be a number, not '\\?'"),
        (HEADER + "{0 1, 0 2}", "line 8: attribute 0 appears twice"),
        (HEADER + "{0 1e39}", "line 8: attribute 0 must be finite in float32"),
        (ARFF.replace("{0,1}", "{1,0}"), "line 8: a sparse row leaves out attribute 2, which then means '1'"),
        (ARFF.replace("@attribute x", "@atribute x"), "line 5: expected @relation, @attribute or @data"),
    ],
)
def test_arff_errors(save, way, text, message):
    with pytest.raises(InputError, match=f"input, {message}"):
        read_arff(save(SAVED_AS[way](text)), labels=2)


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(("encoding", "line"), [("cp1252", 2), ("utf-16", 1)])
def test_other_encodings_are_refused(save, newline, encoding, line):
    with pytest.raises(InputError, match=f"input, line {line}: .*save the file as UTF-8"):
        read_arff(save(f"\n{ARFF}".replace("\n", newline), encoding), labels=2)
