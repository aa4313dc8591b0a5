"""What two texts are compared by: their content words, and their numbers and ids exactly."""

import re
import unicodedata
from functools import cache

import Stemmer

_STOP = """
    a about after again all also always am an and any are as at be because been before being but by can could d did
    do does don for from get got had has have he her here him his how i if in into is it its just ll m may me more
    most must my never no not now of on once one only or our out over please re s she should so some t than that the
    their them then there these they this those to too up us use used uses using ve very was we were what when where
    which who will with would yes you your actually instead user users assistant customer want wants wanted need
    needs needed ask asks asked said says say like likes prefer prefers preferred request requests requested decided
    agreed confirmed stated mentioned answer answers reply replies response responses
"""
_HAN_STOP = (
    "用户|客户|助手|希望|想要|需要|要求|决定|确认|回答|回复|以后|"
    "[的了是在我你您他她它们和与及也都就要想请把被给吗呢吧啊不别用有为这那个一]"
)
_UNIT = r"(?<=\d)(?:st|nd|rd|th|[ap]m|k?g|[kcm]?m|[kmgt]b|ml)\b"


@cache
def _stop_words() -> frozenset[str]:
    return frozenset(_STOP.split())


def terms(text: str) -> set[str]:
    """Word stems, and Chinese characters with their pairs."""
    text = unicodedata.normalize("NFKC", text).casefold()
    words = [word for word in re.findall(r"[^\W\d_\u3040-\u9fff]{2,40}", text) if word not in _stop_words()]
    # A stemmer may not be shared between threads, and one without a cache costs next to nothing to make.
    found = set(Stemmer.Stemmer("english", 0).stemWords(words))
    for run in re.findall("[\u3040-\u9fff]+", re.sub(_HAN_STOP, " ", text)):
        found.update(run, (run[n : n + 2] for n in range(len(run) - 1)))
    return found | figures(text)


def figures(text: str) -> set[str]:
    """Numbers, ids and e-mail addresses, whatever their case, thousands separators or unit."""
    text = re.sub(rf"(?<=\d),(?=\d{{3}}(?!\d))|{_UNIT}|(?<=\d)\.00?\b", "", unicodedata.normalize("NFKC", text).lower())
    tokens = re.findall(r"[a-z0-9]+(?:[-_./:@+][a-z0-9]+)*", text)
    return {
        token.lstrip("0") if token.isdigit() and len(token) == 2 else token
        for token in tokens
        if re.search(r"[\d@]", token)
    }


def related(one: str, other: str) -> bool:
    """Whether they share a word. One Chinese character is not yet a word."""
    return any(len(term) > 1 for term in terms(one) & terms(other))


def share(part: set[str], whole: set[str]) -> float:
    return len(part & whole) / len(part) if part else 0.0
