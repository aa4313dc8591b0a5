"""Text as the terms that it is searched by. Safe in any thread, linear in the text, and it keeps nothing."""

import re
import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from itertools import pairwise

import Stemmer
from stop_words import get_stop_words

HAN = "\u3400-\u4dbf\u4e00-\u9fff\U00020000-\U000323af"
# Kana, Hangul, Thai, Lao, Burmese and Khmer: spaces, where there are any, do not mark off words.
UNSPACED = HAN + "\u3041-\u3096\u30a1-\u30fa\u30fc\uac00-\ud7a3\u0e01-\u0eff\u1000-\u1049\u1780-\u17d3"
# Indic vowel signs belong to their words, but are not in \w.
_LETTER = f"(?:[^\\W_{UNSPACED}]|[\u0900-\u0963\u0966-\u0dff])"
_TOKEN = f"[{UNSPACED}]+|{_LETTER}++(?:(?:[-_./@']++|(?<=\\d)[,:](?=\\d)){_LETTER}++)*+"
_ASCII_TOKEN = r"[A-Za-z0-9]++(?:(?:[-_./@']++|(?<=\d)[,:](?=\d))[A-Za-z0-9]++)*+"
_ACCENTS = "[\u0300-\u036f\u0591-\u05bd\u064b-\u065f]"
_JOINTS = r"[-_.@':]+|(?<=[a-z])(?=[A-Z])|(?<=[^\W\d_]{2})(?=\d\d)"
_JOINERS = "-_./@',:"
_NEVER_IN_A_WORD = bytes(byte for byte in range(128) if not (chr(byte).isalnum() or chr(byte) in _JOINERS))
_TO_SPACES = bytes.maketrans(_NEVER_IN_A_WORD, b" " * len(_NEVER_IN_A_WORD))
_LONGEST_WORD = 64
_PREFIX = 5
_SHORT = 3
"""Only stop words this short are left out. The published lists hold longer ones that can be a subject: "trabajo"."""
_SAMPLE = 300
_BY_SCRIPT = {
    "[\u0400-\u04ff]": "russian",
    "[\u0600-\u06ff]": "arabic",
    "[\u0370-\u03ff]": "greek",
    "[\u0900-\u097f]": "hindi",
}
_LATIN = (
    *("german", "spanish", "french", "portuguese", "italian", "dutch", "polish", "turkish", "indonesian"),
    *("swedish", "danish", "norwegian", "finnish", "czech", "hungarian", "romanian", "catalan"),
)
# Normalising leaves these radicals as they are, or gives the traditional form of 户.
_RADICALS = dict(
    zip(
        "⺠⻁⻄⻅⻆⻉⻋⻑⻓⻔⻘⻙⻚⻛⻜⻝⻢⻣⻤⻥⻦⻧⻨⻩⻪⻫⻬⻭⻮⻯⻰⻲⻳⼾",
        "民虎西见角贝车長长门青韦页风飞食马骨鬼鱼鸟卤麦黄黾斉齐歯齿竜龙亀龟户",
        strict=True,
    )
)

_STOP_WORDS = """
a about above after again against all also am an and any anything are aren't as at be because been before being below
between both but by can can't cannot could couldn't did didn't do does doesn't doing don't down during each else few
for from further had hadn't has hasn't have haven't having he her here hers herself him himself his how i if in into
is isn't it its itself just let me might more most must my myself no nor not now of off on once only or other our ours
ourselves out over own same shall she should shouldn't so some something such than that the their theirs them
themselves then there these they this those through to too under until up us very was wasn't we were weren't what when
where which while who whom whose why will with won't would wouldn't you your yours yourself yourselves
"""
_STOP = frozenset(_STOP_WORDS.split())
_STOP_CHARACTERS = frozenset("的了是吗呢啊吧呀嘛哦嗯哈啦么什我你您他她它们这那哪也就都还很和与在有个把被给")

# The stemmer knows only endings, and people ask "what did I buy" about "I bought".
_IRREGULAR_FORMS = """
ate:eat eaten:eat became:become began:begin begun:begin bought:buy broke:break broken:break brought:bring built:build
came:come caught:catch children:child chose:choose chosen:choose drank:drink drawn:draw drew:draw driven:drive
drove:drive feet:foot fell:fall felt:feel flew:fly flown:fly forgot:forget forgotten:forget fought:fight found:find
gave:give given:give gone:go goes:go got:get gotten:get grew:grow grown:grow heard:hear held:hold kept:keep knew:know
known:know led:lead lent:lend lost:lose made:make meant:mean men:man met:meet mice:mouse paid:pay ran:run ridden:ride
rode:ride said:say sang:sing sat:sit saw:see seen:see sent:send shot:shoot slept:sleep sold:sell spent:spend
spoke:speak spoken:speak stole:steal stolen:steal swam:swim taken:take taught:teach teeth:tooth thought:think
threw:throw told:tell took:take went:go wives:wife woke:wake women:woman won:win wore:wear written:write wrote:write
"""
_IRREGULAR = dict(pair.split(":") for pair in _IRREGULAR_FORMS.split())


def language_of(text: str) -> str | None:
    """The language whose stemmer suits the text, by its script or its most common words. None if they do not tell."""
    words = re.findall("[a-z]+" if text.isascii() else r"[^\W\d_]+", text[:_SAMPLE].lower())
    if not text.isascii():
        for script, language in _BY_SCRIPT.items():
            if 2 * sum(bool(re.match(script, word)) for word in words) > len(words):
                return language
    if 4 * sum(map(_STOP.__contains__, words)) > len(words):
        return "english"
    votes: defaultdict[str, float] = defaultdict(float, english=0)
    for languages in filter(None, map(_languages_by_word().get, words)):
        for language in languages:
            votes[language] += 1 / len(languages)
    best = max(votes, key=votes.__getitem__)
    return best if votes[best] >= max(1, len(words) / 12) else None


def terms(text: str, language: str = "english") -> list[str]:
    """Stems without stop words; characters and pairs where a script has no spaces; ids whole and in their parts."""
    words: list[str] = []
    exact: list[str] = []
    plain = text.isascii()
    # Other stemmers know their endings with the accents on.
    folded = text if plain else _fold(text, keep_accents=language not in ("english", "arabic"))
    for token in re.findall(_ASCII_TOKEN if plain else _TOKEN, folded):
        if plain and token.isalpha() and token.islower():
            words.append(token)
        elif not token.isascii() and re.match(f"[{UNSPACED}]", token):
            exact += _characters_and_pairs(token)
        elif token.isalpha() and (token.islower() or token.istitle()):
            words.append(token.casefold())
        else:
            _take_apart(token, words, exact)
    if language == "english":
        kept = [_IRREGULAR.get(word) or word[:_LONGEST_WORD] for word in words if word not in _STOP]
    else:
        common = _common_words(language)
        kept = [w[:_LONGEST_WORD] for w in words if w not in _STOP and (len(w) > _SHORT or w not in common)]
    # A stemmer may not be shared between threads, and takes a microsecond to make without its cache.
    stems: list[str] = Stemmer.Stemmer(language, 0).stemWords(kept)
    return (stems if language == "english" or plain else _fold(" ".join(stems)).split()) + exact


def hashed(found: Iterable[str]) -> bytes:
    """Eight bytes for each term. They differ between processes, so they are never stored."""
    return array("q", map(hash, found)).tobytes()


class Vocabulary(dict[str, bytes]):
    """Gives the `terms` of many texts, with their `prefixes`. It is quicker, since it works out each word only once."""

    def __init__(self, language: str) -> None:
        self._language = language

    def hashed(self, text: str) -> bytes:
        spaced = text.encode(errors="replace").translate(_TO_SPACES).decode()
        return b"".join(map(self.__getitem__, spaced.split()))

    def __missing__(self, word: str) -> bytes:
        bare = word.strip(_JOINERS) if word.isascii() else word
        if bare.isascii() and bare.isalpha() and bare.istitle():
            bare = bare.lower()
        if bare == word:
            self[word] = hashed(with_prefixes(terms(word, self._language)))
        else:
            self[word] = self[bare]
        return self[word]


def without_radicals(text: str) -> str:
    """Fonts put a radical for the character that it looks like, and PDFs keep that."""
    return re.sub(
        "[\u2e80-\u2fdf]", lambda found: _RADICALS.get(found[0]) or unicodedata.normalize("NFKC", found[0]), text
    )


def stop_words_kept(text: str, language: str) -> int:
    """How many of the text's terms are common words that were too long to be left out."""
    if language == "english":
        return 0
    common = _common_words(language)
    return sum(len(word) > _SHORT and word in common for word in re.findall(r"\w+", text.lower()))


def with_prefixes(found: list[str]) -> list[str]:
    return found + prefixes(found)


def prefixes(found: list[str]) -> list[str]:
    """The starts of long stems. They join what the stemmer keeps apart, such as "photo" and "photography"."""
    return [term[:_PREFIX] for term in found if len(term) > _PREFIX and term.isalpha()]


@cache
def _languages_by_word() -> dict[str, tuple[str, ...]]:
    found = dict.fromkeys(_STOP, ("english",))
    others: dict[str, tuple[str, ...]] = {}
    for language in _LATIN:
        for word in set(get_stop_words(language)):
            others[word] = (*others.get(word, found.get(word, ())), language)
    return {**found, **others}


@cache
def _common_words(language: str) -> frozenset[str]:
    return frozenset(get_stop_words(language))


def _fold(text: str, *, keep_accents: bool = False) -> str:
    text = without_radicals(text)
    # Normalising sorts each run of combining marks in quadratic time, so it is never given a long one.
    slices = (text[start : start + 512] for start in range(0, len(text), 512))
    apart = (unicodedata.normalize("NFKD", piece) for piece in slices)
    bare = apart if keep_accents else (re.sub(_ACCENTS, "", piece) for piece in apart)
    return "".join(unicodedata.normalize("NFC", piece) for piece in bare).replace("’", "'")


def _characters_and_pairs(run: str) -> list[str]:
    stop = _STOP_CHARACTERS
    pairs = [a + b for a, b in pairwise(run) if a not in stop or b not in stop]
    return [character for character in run if character not in stop] + pairs


def _take_apart(token: str, words: list[str], exact: list[str]) -> None:
    if "'" in token:
        token = re.sub(r"(?i)'(?:s|d|m|ll|re|ve)$", "", token)
        if token.casefold() in _STOP:
            return
    names = token.replace(",", "").split("/")
    if len(names) > 1:
        exact.append(token.casefold())
    for name in filter(None, names):
        parts = [part.casefold() for part in re.split(_JOINTS, name) if part]
        words += parts
        if len(parts) > 1:
            # As a word, so that "GitHub" meets "github".
            words.append(name.casefold())
