"""Inputs for the example scripts, and a reader of what they print."""

import re

ARFF_HEADER = "% a comment\n@relation toy\n" + "".join(f"@ATTRIBUTE {name} numeric\n" for name in "abcd") + "@data\n"


def as_windows_saves_it(text):
    return "\ufeff" + text.rstrip("\n").replace("\n", "\r\n")


SAVED_AS = {
    "clean": lambda text: text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "no final newline": lambda text: text.rstrip("\n"),
    "spare blank lines": lambda text: "\n" + text.replace("\n\n", "\n \n\n") + "\n\n",
    "trailing blanks": lambda text: text.replace("\n", " \t\n"),
    "all that Windows does": as_windows_saves_it,
}


def printed_test_scores(capsys):
    return [float(score) for score in re.findall(r"test \w+ ([\d.]+)", capsys.readouterr().out)]
