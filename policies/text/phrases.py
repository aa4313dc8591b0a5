"""Phrases that mark an English or Chinese sentence as a question, a reference or a remark. They match lower case."""

import re
from functools import cached_property

from msgspec import Struct


class Phrases(Struct, frozen=True, dict=True):
    """ASCII text is matched against the English pattern alone, since the Chinese one would take most of the time."""

    english: str
    chinese: str

    def search(self, text: str) -> re.Match[str] | None:
        return (self._english if text.isascii() else self._both).search(text)

    def without(self, text: str) -> str:
        return (self._english if text.isascii() else self._both).sub(" ", text)

    @cached_property
    def _english(self) -> re.Pattern[str]:
        return re.compile(self.english, re.ASCII)

    @cached_property
    def _both(self) -> re.Pattern[str]:
        return re.compile(f"{self.english}|{self.chinese}")


RECALLS = Phrases(
    r"\b(?:(?<!to )remind me|refresh my memory|forgot(?:ten)?|(?:i|keep) forget(?:ting)?"
    r"|slipped my mind|lost track|recap"
    r"|(?:you|not|cannot|\w+n['’]?t|trying to|longer) (?:still |quite )?(?:remember|recall)|^recall|^remember"
    r"|earlier|previously|a while (?:ago|back)"
    r"|(?:i|you|we)(?:'ve|'d| have| had| already)? (?:said|told (?:me|you|us)|mentioned|discussed|talked about|agreed"
    r"|gave (?:me|you)|sent (?:me|you)|suggested|recommended)|^(?:\w+ ){0,3}back to|from before)\b",
    r"之前|以前[说聊提讲]|先前|此前|早先|前面|上面[说提]|刚才|上次|上回|一开始|还记得|记不[得清住起]|不记得|想不起|没印象|记不太|忘了|忘记"
    r"|提醒我|回顾|回忆一下|回到|[说聊提讲谈]过|[聊提谈]到|[再重]新?[说发讲]一?[遍次下]|来着",
)
"""Refers to what was said before, or to having forgotten it."""

ASKS = Phrases(
    r"[?？؟]|^\W*(?:(?:and|but|so|ok|okay|now|also|then|hey|just|\w+[,:])\W+){0,2}"
    r"(?:what(?! an? )|when|where|which|who|whom|whose|why|how|please|kindly|let me know"
    r"|(?:is|are|was|were|do|does|did|has|have|can|could|would|should) (?:i|you|we|he|she|they|it|my|our|the|there)"
    r"|tell|give|show|send|list|name|find|look|get|fetch|pull|repeat|state|say|explain|describe|summari[sz]e|identify"
    r"|specify|provide|confirm|check|compare|write|draft|use|quote|count|work out|figure out|help|share)\b"
    r"|\b(?:please|i wonder|wondering|curious|not sure|no idea"
    r"|(?:don't|not|to) know|i (?:need|want)|i(?:'d| would) like)\b",
    r"什么|多少|多[大久长高远]|[哪谁啥吗]|怎[么样]|如何|为何|是否|是不是|有没有|[第星期周]几|几[点号岁个月位年天次]"
    r"|告诉我|给我|帮我|帮忙|麻烦|(?:^|[，,\s])[请把]|一下|说说|讲讲|查查|列出|总结|想知道|我需要|我要|呢$",
)
"""A question, a command or a stated wish to know."""

POINTS = Phrases(
    r"\b(?:it|its|they|them|their|he|him|his|she|her|others?|ones?)\b"
    r"|\b(?:that|this|these|those)(?=\W*$| (?:is|was|are|were|again|for|about)\b)"
    r"|\b(?:did|does|will|would) th(?:at|is)\b"
    r"|^\W*(?:and (?!wh|how|d[io]|is|was|can)|what about|how about)",
    r"(?<!其)[他她它]|这|那[里儿边]|那[个些部位家本件条次](?=[呢是的有]|\W*$)|另[一外]|^\W*那.{1,8}呢\W*$",
)
"""Refers to a subject of an earlier turn, as "it" does. "That restaurant" does not, since it names its subject."""

TELLS = Phrases(
    r"^\W*(?:\w+[,:] ){0,2}(?:i|we|you|it|that|this|they|he|she|there|let's)\b|[!！]",
    r"[我他她它这了啊呀吧哦嘛啦很挺也都就是]",
)
"""Marks a remark. A short sentence without it, such as "the pier number", is taken for a request."""
