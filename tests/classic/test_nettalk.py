import numpy as np
import pytest

import tinygrad_nn as tg


def test_a_window_never_reaches_into_the_next_word(example):
    network = example("speech.network")
    windows = network.windows(["cat", "a"])
    texts = ["".join(network.SYMBOLS[symbol] for symbol in window) for window in windows]
    assert texts == ["   cat ", "  cat  ", " cat   ", "   a   "]
    inputs = network.OneUnitEach().predict(windows)
    np.testing.assert_array_equal(inputs, np.eye(29)[windows].reshape(4, 203))


def test_letters_are_aligned_with_phonemes(example):
    align = example("speech.cmu").align
    assert align("phoenix", "F IY N IH K S ") == ["F", "-", "IY", "-", "N", "IH", "K S"]
    assert align("she", "SH IY ") == ["SH", "-", "IY"]
    assert align("mr", "M IH S T ER ") is None


def test_any_text_is_transcribed(example):
    speech = example("speech.network")
    sounds = {"cafe": ["K", "AE", "F", "EY"], "its": ["IH", "T", "S"], "ace": ["EY", "S", "-"]}
    symbols = sorted({sound for word in sounds.values() for sound in word})
    tg.manual_seed(0)
    network = speech.NETtalk(speech.Dictionary(sounds, dict(zip(symbols, np.eye(len(symbols))))), hidden=20)
    network.learn(list(sounds), passes=100)
    assert network.score(list(sounds)) == 1
    assert network.transcribe("CAFÉ: it’s 42 мир, ace!") == "/K AE F EY/: /IH T S/ 42 мир, /EY S/!"
    assert network.transcribe("") == ""


@pytest.mark.slow
def test_it_learns_to_read_unseen_words_of_cmudict(example):
    dictionary, common = example("speech.cmu").load()
    assert len(dictionary.sounds) > 110_000 and set(common) <= set(dictionary.sounds)
    words = np.random.default_rng(0).permutation(list(dictionary.sounds)).tolist()
    tg.manual_seed(0)
    network = example("speech.network").NETtalk(dictionary)
    network.learn(words[2000:32_000], passes=1)
    assert network.score(words[:2000]) > 0.8
