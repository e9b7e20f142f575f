"""The original corpus of Terrence Sejnowski and Charles Rosenberg, which is for non-commercial research."""

import json

import numpy as np

from .network import Dictionary


def load(folder):
    """The dictionary, with the first pronunciation of each word, and the list of 1,000 common words."""
    table = json.loads((folder / "phoneme_features.json").read_text("utf-8"))
    codes = _codes(table["phonemes"], table["_feature_indices"])
    # The table gives J (gin) the features of G (sing), so no output could tell them apart. J is a voiced C.
    codes["J"] = codes["C"] | (np.array(list(table["_feature_indices"])) == "Voiced")
    marks = _codes(table["stress_encoding"], table["_stress_indices"])
    sounds, stress = {}, {}
    for line in (folder / "nettalk.data").read_text("utf-8").splitlines():
        fields = line.split()
        # This passes over the heading, and the one entry whose letters and sounds do not line up.
        if len(fields) == 4 and len({len(field) for field in fields[:3]}) == 1 and fields[0] not in sounds:
            word = fields[0]
            sounds[word], stress[word] = list(fields[1]), np.array([marks[mark] for mark in fields[2]])
    common = (folder / "nettalk_1000_words.txt").read_text("utf-8").split()
    return Dictionary(sounds, codes, stress), common


def _codes(entries, features):
    return {symbol: np.isin(list(features), entry["features"]) for symbol, entry in entries.items()}
