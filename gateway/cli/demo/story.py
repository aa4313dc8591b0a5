"""A long support chat: four things said at the start, much else, then questions about those four."""

from itertools import product

from msgspec import Struct

from policies.text.jsontext import Json

SYSTEM = "You are the support assistant of an outdoor shop."
BUDGET = 1200
"""Small enough for the opening to leave the window."""

_ROLES = ("user", "assistant")
_OPENING = [
    ("Hello, my name is Zhang San and I am a VIP customer.", "Welcome back. How can I help?"),
    ("Please never use Markdown in your replies.", "Understood, plain text only."),
    ("My order number is A2001 and it comes to 13,500 yuan.", "Thank you, I have the order open."),
    ("The parcel can be left with the florist next door.", "I will pass that on to the courier."),
]
_GOODS = (
    "tent",
    "stove",
    "rucksack",
    "sleeping bag",
    "rain jacket",
    "headlamp",
    "kayak",
    "hammock",
    "water filter",
    "tarp",
)
_TOPICS = (
    (
        "How do I clean the {} after a muddy weekend?",
        "Rinse the {} in lukewarm water, without soap, and dry it in the shade.",
    ),
    (
        "Does the {} come in other colours?",
        "The {} comes in moss green, slate grey and a bright orange that is easy to spot.",
    ),
    (
        "Is the {} any good in a hard frost?",
        "The {} copes with frost, though buckles and seals get stiff, so handle them gently.",
    ),
    (
        "Where should the {} be stored over winter?",
        "Keep the {} loosely packed in a dry cupboard, away from any radiator.",
    ),
    (
        "Can the {} be repaired if it gets damaged?",
        "Yes, our workshop repairs the {}, and small kits let you do it on the trail.",
    ),
    (
        "Would the {} suit a complete beginner?",
        "The {} suits beginners well. Try it once at home before the first real trip.",
    ),
    (
        "Could I take the {} on a plane?",
        "Most airlines take the {} as checked luggage, provided that it is clean and dry.",
    ),
    (
        "Is there a lighter version of the {}?",
        "There is a lighter {}, which costs a little more and wears out somewhat sooner.",
    ),
)


class StoryQuestion(Struct, frozen=True):
    question: str
    evidence: str
    answer: str
    """What a right reply holds."""


QUESTIONS = (
    StoryQuestion("What is my name?", "Zhang San", "Zhang San"),
    StoryQuestion("Am I a VIP?", "VIP customer", "yes"),
    StoryQuestion("What did I say about Markdown?", "never use Markdown", "never"),
    StoryQuestion("What is my order number?", "A2001", "A2001"),
    StoryQuestion("Where can the parcel be left?", "florist next door", "florist"),
)
ACROSS_CHATS = ("My boot size is 43.", "What is my boot size?")


def turns() -> list[tuple[str, str]]:
    """What the customer says, and the scripted reply."""
    return [*_OPENING, *((asks.format(item), says.format(item)) for (asks, says), item in product(_TOPICS, _GOODS))]


def example() -> Json:
    """The story as `ctxmode eval` reads it."""
    messages = [
        {"system": SYSTEM},
        *({role: text} for pair in turns() for role, text in zip(_ROLES, pair, strict=True)),
    ]
    questions: list[Json] = [{"question": q.question, "evidence": q.evidence, "answer": q.answer} for q in QUESTIONS]
    both = {
        "question": "Which order can be left where?",
        "evidence": ["A2001", "florist next door"],
        "answer": "florist",
    }
    return {"id": "outdoor-shop", "questions": [*questions, both], "messages": messages}
