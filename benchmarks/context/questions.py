"""Short contexts with a question each. A model wrote them, and their places are invented.

Constants are tuned on `TUNING` alone, and headlines come from `HEADLINE`.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TABLES = Path("build/contexts")
SOURCES = 10


@dataclass(frozen=True)
class Question:
    """`suffice` are the positions of two sources that each give the answer, if there are such."""

    name: str
    sources: list[str]
    text: str
    answer: str
    suffice: tuple[int, ...] = ()

    @property
    def path(self) -> Path:
        return TABLES / f"{self.name}.npy"

    def table(self) -> NDArray[np.float64]:
        """The answer's log-probability for each coalition, whose members are its index's bits."""
        return np.asarray(np.load(self.path))


def _sentences(context: str) -> list[str]:
    return [f"{sentence}." for sentence in context.removesuffix(".").split(". ")]


def _question(name: str, context: str, text: str, answer: str, *suffice: int) -> Question:
    sources = _sentences(context)
    assert len(sources) == SOURCES, name
    return Question(name, sources, text, answer, suffice)


TUNING = [
    _question(
        "orchard",
        "The farm lies by a river. Its main crop is plums. Bees are kept nearby. "
        "The barn has a tin roof. Two tractors stand inside. Frost came late this year. "
        "The farm mostly grows plums. A few goats graze there. The well is very deep. "
        "Apples grow next door.",
        "What does the farm grow?",
        "The farm grows plums.",
        *(1, 6),
    ),
    _question(
        "train",
        "The station has four platforms. Tickets are sold online. The night train leaves at nine. "
        "Bicycles travel free. The morning train leaves at six. A kiosk sells papers. "
        "Dogs must be on a lead. The night train goes to Trieste. Seats can be reserved. "
        "The lift is out of order.",
        "When does the night train leave, and where to?",
        "It leaves at nine and goes to Trieste.",
    ),
    _question(
        "server",
        "The team runs three services. Billing runs on host Delta. Search runs on host Sigma. "
        "Backups are made nightly. Host Delta is in Oslo. Host Sigma is in Lisbon. "
        "Logs are kept for a month. Alerts go to a pager. The office is in Leeds. "
        "Releases happen on Mondays.",
        "In which city does billing run?",
        "Billing runs in Oslo.",
    ),
]
HEADLINE = [
    _question(
        "museum",
        "The museum stands in a park. It holds many old maps. Entry costs twelve euros. "
        "Children go in free. The shop sells posters. A guide costs five euros. "
        "The roof was mended lately. Bags stay in lockers. It is closed on Tuesdays. "
        "The garden has a pond.",
        "How much does entry to the museum cost?",
        "Entry costs twelve euros.",
    ),
    _question(
        "comet",
        "The comet has a long tail. It was first seen in March. Its core is mostly ice. "
        "It returns every 83 years. Dust trails behind it. It passed close to Mars. "
        "Small telescopes can show it. It glows a faint green. One orbit takes it 83 years. "
        "A probe may visit it.",
        "How often does the comet return?",
        "The comet returns every 83 years.",
        *(3, 8),
    ),
    _question(
        "soup",
        "The soup serves four people. It is made with lentils. Onions are fried first. "
        "Use a heavy pot. Salt goes in last. The soup simmers for forty minutes. "
        "Bread goes well with it. The bread bakes for an hour. It keeps for three days. "
        "Lemon adds some sharpness.",
        "What is in the soup, and how long does it simmer?",
        "It has lentils and simmers for forty minutes.",
    ),
    _question(
        "bridge",
        "A bridge spans the Orla gorge. The bridge is made of granite. Trucks may not cross it. "
        "It has seven arches. Floods damaged it once. Its granite blocks came by barge. "
        "The railings are iron. Lamps line both sides. A toll was once charged. "
        "Anglers gather below it.",
        "What is the bridge made of?",
        "The bridge is made of granite.",
        *(1, 5),
    ),
    _question(
        "parcel",
        "The depot opens at dawn. The red parcel is in van two. The blue parcel is in van five. "
        "Vans are washed weekly. Van five drives to Bristol. Fuel is bought in bulk. "
        "Van two drives to Dundee. Drivers wear yellow vests. Labels are printed here. "
        "Late parcels are refunded.",
        "Where is the red parcel going?",
        "The red parcel is going to Dundee.",
    ),
    _question(
        "festival",
        "The festival is held in August. It takes place on a beach. Forty bands will play. "
        "Camping is allowed. Glass bottles are banned. Buses run all night. "
        "Last year it rained. Food stalls open at noon. Volunteers clear the litter. "
        "The winter fair is in January.",
        "When and where is the festival?",
        "It is in August, on a beach.",
    ),
]

# These only lengthen the contexts of the others.
_FILLERS = [
    "Skerry Point is a rocky cape. Gulls nest on its cliffs. Its lighthouse was built in 1871. "
    "The tower is painted white. A ferry calls twice a day. The pier was added in 1902. "
    "Fog is common in spring. Seals rest on the shore. The lamp burned oil at first. "
    "A cafe opens in summer.",
    "The kettle holds two litres. Its handle stays cool. The cord is one metre long. "
    "Descale it every month. Never run it empty. The lid opens with a button. "
    "Spare filters are sold apart. The warranty lasts three years. It comes in two colours. "
    "Returns are free for a week.",
    "The moss beetle is tiny. It lives in damp woods. Its shell is dark blue. "
    "The moss beetle eats fungus. Birds often hunt it. It cannot fly far. "
    "Its eggs hatch in May. The bark beetle eats wood. It sleeps through winter. "
    "Fungus is its only food.",
]


def among_others(question: Question, sources: int) -> list[str]:
    """Its context amid those of other questions, as a retriever would give it."""
    rng = np.random.default_rng(list(question.name.encode()))
    others = [each.sources for each in (*TUNING, *HEADLINE) if each != question]
    others += map(_sentences, _FILLERS)
    chosen = [others[i] for i in rng.permutation(len(others))[: sources // SOURCES - 1]]
    chosen.insert(rng.integers(len(chosen) + 1), question.sources)
    return [source for each in chosen for source in each]
