from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from whyserve.modalities.text.segments import sentences_of, special_tokens_in, words_in


def words(text):
    return [text[start:end] for start, end in words_in(text)]


@pytest.mark.parametrize(
    "whole",
    [
        *[":)", ":-(", ";D", ":)))", ":/", "(:", "<3", "^_^", "-_-", ">_<", "🇫🇷", "1️⃣"],
        *["https://a.org/b-c?d=1&e=%20#f", "www.a.org/b", "bit.ly/3x", "a+b@c.co.uk"],
        *["#tag", "@name", "4,000.50", "isn't", "snake_case"],
    ],
)
def test_it_is_one_word(whole):
    assert words(f"so {whole} then") == words(f"so {whole}, then") == ["so", whole, "then"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("at 10:30 (or 11)", ["at", "10", "30", "or", "11"]),
        ("note:(a) and/or x[:3]", ["note", "a", "and", "or", "x", "3"]),
        ("(see www.a.org/b).", ["see", "www.a.org/b"]),
        ("看https://a.org/b很好", ["看", "https://a.org/b", "很好"]),
        ("a\ud800b\0c", ["a", "b", "c"]),
    ],
)
def test_punctuation_is_no_word(text, expected):
    assert words(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Mr. Smith paid 3.5 more. Why? No idea", ["Mr. Smith paid 3.5 more", "Why", "No idea"]),
        ("it drags . it is long .", ["it drags", "it is long"]),
        ("🙂 很好。太长了。", ["🙂 很好", "太长了"]),
    ],
)
def test_sentences(text, expected):
    assert [text[start:end] for start, end in sentences_of(text, words_in(text), 9)] == expected


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.lists(
        st.sampled_from(
            [*"a1_<3^-@/\n很ก\u0301\u200d🙂", "[SEP]", ":)", "http://a", " ", ". A", "𝒜", "#"]
        )
    )
)
def test_words_and_sentences_never_overlap(pieces):
    text = "".join(pieces)
    special = special_tokens_in(text, None)
    found = words_in(text, special)
    for spans in (sorted([*found, *special]), sentences_of(text, found, 3) if found else []):
        assert all(0 <= start < end <= len(text) for start, end in spans)
        assert all(first[1] <= second[0] for first, second in pairwise(spans))
