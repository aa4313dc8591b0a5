"""The phrases by which English and Chinese ask, point back or say nothing. All are matched against lower case."""

import re
from functools import cached_property

from msgspec import Struct


class Phrases(Struct, frozen=True, dict=True):
    """Two patterns, since trying the Chinese one at every letter of plain ASCII is most of what a search would cost."""

    english: str
    chinese: str = "(?!)"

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
"""Refers to what was said before, or to having lost it."""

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
"""Stands for a subject that was named in an earlier turn. "That restaurant" names its own."""

EMBEDS = Phrases(r"\b(?:what|when|where|which|who|why|how|whether)\b")
"""A question inside a statement."""

TELLS = Phrases(
    r"^\W*(?:\w+[,:] ){0,2}(?:i|we|you|it|that|this|they|he|she|there|let's)\b|[!！]",
    r"[我他她它这了啊呀吧哦嘛啦很挺也都就是]",
)
"""Marks a remark, as against a bare subject ("the pier number") or a command that `ASKS` does not know."""

PLEASANTRIES = Phrases(
    r"\b(?:(?:hi|hello|hey|thanks|(?:good )?(?:morning|afternoon|evening)),? "
    r"(?:every(?:one|body)|all|team|folks|guys|friend|bot|assistant)(?=\s?(?:[,.!]|$))"
    r"|hi|hello|hey|thanks?(?: you)?(?: (?:so|very) much| a lot)?(?: again)?"
    r"|cheers|bye|goodbye|see you|ok|okay|yes"
    r"|yeah|yep|nope|wow|oh|hmm+|haha|lol|sorry|good (?:morning|afternoon|evening|night)|got it|never mind"
    r"|how(?: are|'re| have) (?:you|things)(?: been| doing)?(?: today)?|how(?:'s| is) it going|what's (?:up|new)"
    r"|are you (?:still )?there"
    r"|(?:that's |sounds )?(?:great|good|nice|cool|perfect|awesome|fine|sure)(?=\s?(?:[,.!]|$)))\b",
    r"[你您]好[吗啊呀]?|[早晚]上好|下午好|[早晚]安|在吗|谢谢[你您]?|多谢|感谢|再见|拜拜|好的|好吧|是的|是吗|对[啊呀的]|没问题"
    r"|明白了|知道了|收到(?!\w)|辛苦了|不客气|太好了|哈哈+",
)

SMALL_TALK = Phrases(
    r"\b(?:greetings|howdy|hiya|yo|morning|evening|good day|(?:nice|good|glad|pleased) to (?:meet|see)(?: you)?"
    r"|have a (?:nice|good|great|lovely) \w+|how(?:'s| is| was) your (?:day|week|weekend)(?: going)?"
    r"|(?:i )?hope you(?:'re| are)(?: doing)? well|for (?:your|the|all the) help|(?:i )?appreciate (?:it|that)"
    r"|(?:that|this) (?:helps|helped|works|worked|(?:was|is) (?:very |really )?helpful)|take care|later"
    r"|(?:(?:that|this|it)(?:'s| is) )?(?:close|good|fair|near) enough"
    r"|that(?:'s| is) (?:all|enough)(?: for (?:now|today))?"
    r"|that(?:'ll| will) do|(?:that )?makes sense|no (?:worries|problem)"
    r"|(?:can|could) you help(?: me)?|i (?:have|'ve got) a (?:quick )?question|(?:is )?any(?:one|body) (?:t?here))\b",
    r"(?:大家|各位|中午|老师)好|嗨|哈[喽啰罗]|喂|早|很高兴(?:认识|见到)[你您]|最近(?:怎么样|好吗|如何)|吃(?:饭)?了[吗没]"
    r"|请问|有人(?:在)?吗|在不在|你是谁|的(?:帮助|解答|回答)|非常|[能可]以?帮我[个一]?[忙下]?吗|我?有个问题|[啊呀啦哦]"
    r"|差不多[就了行]+|就这样吧?|(?:这样就?)?(?:可以|够)了",
)
"""Says nothing where it is all that a sentence says. Beside other words it may be part of their subject."""

OPENING = Phrases(
    r"\b(?:my (?:very )?first (?:message|question|request|words)"
    r"|first (?:thing|message|question) (?:that )?i (?:ever )?(?:said|told|asked|sent|wrote|mentioned)"
    r"|i (?:say|said|tell|told|ask|asked|write|wrote)(?: to)?(?: you)? "
    r"(?:(?:at )?first|(?:at|in) the (?:very )?(?:start|beginning)))"
    r"(?: (?:to|you|was|is|again|here|today|in|of|this|our|the|chat|conversation))*\W*$",
    r"(?:我[跟对和给你您说问发的]*第一[句条个](?:话|消息|问题)?|我(?:最初|最早|[最一]开始)|(?:最初|最早|[最一]开始)我)"
    r"[跟对和给你您说问发的了是]*(?:什么|啥)(?:来着)?\W*$",
)
"""Asks for the user's first message by its place, and names no subject."""
OPENING_TERMS = frozenset(("first", "start", "begin", "第一", "最", "说", "问"))
"""Such a question has one of these, so other turns are spared the pattern."""

FILLERS = Phrases(
    r"\b(?:please|kindly|tell (?:me|us)|(?:give|show|send) (?:me|us|it|that)"
    r"|let me know|know|wonder(?:ing)?|curious"
    r"|i (?:need|want)|would like|remember|recall|mention(?:ed)?|say|said|exactly|actually|really"
    r"|much|many|ones?|others|(?:let's )?talk about|(?:kinds?|sorts?|types?) of|things?)\b",
    r"请问|告诉我|发?给我|帮我|麻烦|一下|想?知道|记得|什么|多少|怎么样?|如何"
    r"|我们|咱们|另外|另?一个|然后|说的|聊的|听说过?|了解|再?聊聊|再?说说",
)
"""Part of how something is asked, and no part of what it is about."""
