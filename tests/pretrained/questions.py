"""Questions about made-up places, each among sources on other places. The facts are generated."""

import numpy as np
import torch
import transformers

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
KINDS = ("one source", "two that agree", "two that conflict")

_STARTS = [
    "Ald",
    "Bram",
    "Cor",
    "Dun",
    "Elv",
    "Fen",
    "Gar",
    "Hol",
    "Isk",
    "Kel",
    "Lor",
    "Mar",
    "Nor",
    "Orm",
    "Pen",
    "Ros",
    "Sil",
    "Tor",
    "Ul",
    "Wen",
]
_ENDS = ["wick", "mouth", "field", "holm", "bury", "stead"]
# Each has a question, two ways to state the fact, and its values.
_FACTS = [
    (
        "When was the bridge at {place} built?",
        "The bridge at {place} was built in {value}, and it still carries the main road.",
        "Builders finished the {place} bridge in {value}, after several years of work.",
        [*range(1705, 1960, 17)],
    ),
    (
        "What is sold at the market of {place}?",
        "The market of {place} opens every week, and it is known for selling {value}.",
        "Most traders at the {place} market sell {value} to visitors from the coast.",
        ["wool", "honey", "cheese", "pottery", "cider", "salt", "leather", "candles"],
    ),
    (
        "How many metres tall is the tower of {place}?",
        "The tower of {place} is {value} metres tall, and can be seen from far away.",
        "At {value} metres, the {place} tower rises above every other building in the town.",
        [*range(23, 99, 7)],
    ),
    (
        "What colour is the flag of {place}?",
        "The flag of {place} is {value}, and it hangs above the door of the town hall.",
        "On holidays, the people of {place} fly their {value} flag from every window.",
        ["green", "purple", "orange", "yellow", "black", "silver", "crimson"],
    ),
    (
        "Which animal is bred on the farms of {place}?",
        "The farms of {place} breed {value}, which do well on the wet ground there.",
        "Farmers around {place} have kept {value} for as long as anyone remembers.",
        ["goats", "geese", "ponies", "alpacas", "rabbits", "ducks", "donkeys"],
    ),
]


def smollm(**settings):
    return transformers.pipeline("text-generation", SMOLLM, device="cpu", **settings)


def in_float32(name=SMOLLM, **settings):
    return transformers.pipeline(
        "text-generation", name, device="cpu", dtype=torch.float32, **settings
    )


def question(seed, count, kind=KINDS[0]):
    """An instance with so many sources, the value asked for, and the sources that speak of it."""
    rng = np.random.default_rng(seed)
    places = [start + rng.choice(_ENDS) for start in rng.permutation(_STARTS)[:count]]
    topics = rng.integers(len(_FACTS), size=count)
    values = [rng.choice(_FACTS[topic][3]) for topic in topics]
    sources = [
        _FACTS[topic][1].format(place=place, value=value)
        for topic, place, value in zip(topics, places, values, strict=True)
    ]
    keys = rng.choice(count, 1 + (kind != KINDS[0]), replace=False).tolist()
    asked, _, again, choices = _FACTS[topics[keys[0]]]
    place, value = places[keys[0]], values[keys[0]]
    if kind != KINDS[0]:
        other = value if kind == KINDS[1] else rng.choice([c for c in choices if c != value])
        sources[keys[1]] = again.format(place=place, value=other)
    return {"question": asked.format(place=place), "sources": sources}, str(value), keys
