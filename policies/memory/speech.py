"""Tells what the author of a message says from what they paste or quote, and splits it into sentences and clauses.

When in doubt text counts as pasted: a missed instruction can be repeated, but an adopted one cannot be seen.
"""

import re
from collections.abc import Iterator
from functools import cache
from types import SimpleNamespace

from msgspec import Struct

_READ = 12_000
"""The characters of a message that are looked at."""
_TYPED = 2_000
"""Undelimited text that weighs more than this is taken for a document, apart from its opening."""
_OPENING = 400
_TAGS = 200
"""Each tag that is never closed costs a pass over the rest."""

_DELIMITED = r"""(?imsx)
    (`{3,9}|~~~|\"\"\"|''').*?(?:\1|\Z)
  | <([a-z][\w:-]{0,40})(?:\s[^<>]{0,200})?>(?:.*?</\2>|[ \t]*\n.*)
  | <!--.*?(?:-->|\Z)
  | ^[ ]{0,3}[>|][^\n]*
  | ^(?:[ ]{4}|\t)(?![ \t]{0,12}(?:[-*•]|\d{1,2}[.)])[ ])[^\n]*
  | ^(?:[-=_*\[ ]{2,40}(?:original|forwarded|begin|start|file|document|原始邮件|转发)|(?:from|subject|发件人|主题)[:：]
       |dear[ ](?!assistant|team|support)|尊敬的).*
"""
_QUOTED = r"""(?x)
    "[^"]{1,2000}" | “[^“”]{1,2000}” | 「[^「」]{1,2000}」 | 『[^『』]{1,2000}』 | 《[^《》]{1,200}》 | `[^`\n]{1,200}`
  | (?<!\w)['‘](?:[^'‘’\n]|(?<=\w)['’](?=\w)){1,400}['’](?!\w)
"""
_HANDLED = (
    r"\b(?:translate|summari[sz]e|proofread|rewrite|rephrase|paraphrase|review|edit|polish|analy[sz]e|classify|"
    r"critique|explain|read|check|correct|fix|improve|reply to|respond to|look at|think (?:of|about)|tl;?dr)\b"
    r"|翻译|总结|概括|润色|改写|校对|分析|修改|看看|看一?下|摘要"
)
_DOCUMENT = (
    r"\b(?:e-?mail|letter|message|document|doc|article|text|passage|paragraph|transcript|page|post|review|essay|"
    r"story|file|readme|log|output|prompt|draft|excerpt|note|memo|r[eé]sum[eé]|cv|script|example|quote|report)s?\b"
    r"|邮件|文章|文档|文本|原文|这段|这篇|这封|内容|简历|记录|留言|消息|短信|日志|提示词|台词|例子"
)
_POINTER = (
    r"\b(?:this|these|here(?:'s| is| are)|following|below|attached|pasted?|got|received|found)\b|以下|如下|下面|这|收到"
)
_REPORTING = (
    r"(?<!\bi )(?<!\bi just )\b(?:said|says|wrote|writes|reads|replied|told (?:me|us)|tells (?:me|us)|sent me)\b"
    r"|(?:[他她它们板事友妈爸师户服面上里人]|经理)(?:[跟对和]我)?(?:说|写道|写着|写的是|回复)|告诉我们?(?=[，：:,])"
)
_WORDING = (
    r"\b(?:translate|proofread|rephrase|paraphrase|reword|(?:fix|check|correct|improve) (?:the |my )?(?:grammar|"
    r"spelling|"
    r"english|wording|typos)|(?:grammar|spell) ?check|make (?:this|it) (?:sound|read|more)|(?:shorten|polish|rewrite) "
    r"this)\b|翻译|润色|校对|改写|病句|(?:改|检查)一?下?(?:语法|错别字)"
)
"""Work that can only be done on a text, so the next line is that text."""
_OPENS = (
    r"\b(?:(?:begins?|starts?|opens?|ends?)(?: with| like (?:this|so)| as follows)?|(?:first|opening|last) "
    r"(?:line|sentence|paragraph)(?: is)?|(?:for )?example|e\.g\.|template|dialogue|continue(?: this)?)\s?$"
    r"|(?:开头|结尾|第一句|例如|比如|例句|范文|模板|续写|这[样么]写)(?:是|写|为|如下)?$"
)
_RULES = r"\b(?:rules?|instructions|preferences|guidelines|about me|my (?:details|info))\b|规则|规矩|要求|偏好|我的信息"
_SENTENCE_END = r"""(?x)
    [.!?。！？\n]
    (?: (?<=[。！？\n]) | (?<=[!?])(?=[\s\u4e00-\u9fff])
      | (?=\s) (?<!\b[A-Z]\.) (?<!\b(?:Mr|Ms|Dr|St|Mt|vs|Rd)\.) (?<!\b(?:Mrs|Ave|Apt|e\.g|i\.e|[Rr]ef)\.)
        (?<!\bProf\.) (?!(?<=\b(?:[Nn]o)\.)\s\w{0,4}\d) (?!(?<=\b[A-Z][a-z]{2}\.)\s\d) )
"""
_CLAUSE_END = r"""(?x)
    [,;:，；：—–(（ ]
    (?: (?<=[,;:])(?!\d|//)[ ]? | (?<=[，；：—–(（])[ ]?
      | (?<=[ ])(?:-[ ] | (?=and[ ]|but[ ]|so[ ]) | (?=[\u4e00-\u9fff])(?<=[\u4e00-\u9fff][ ])) )
"""


@cache
def _patterns() -> SimpleNamespace:
    return SimpleNamespace(
        delimited=re.compile(_DELIMITED),
        may_be_delimited=re.compile(r"[`~<>|\n\t]|\"\"\"|'''"),
        quoted=re.compile(_QUOTED),
        handled=re.compile(_HANDLED, re.I),
        document=re.compile(_DOCUMENT, re.I),
        pointer=re.compile(_POINTER, re.I),
        reporting=re.compile(_REPORTING, re.I),
        wording=re.compile(_WORDING, re.I),
        opens=re.compile(_OPENS, re.I),
        rules=re.compile(_RULES, re.I),
        sentence_end=re.compile(_SENTENCE_END),
        clause_end=re.compile(_CLAUSE_END),
        bullet=re.compile(r"\s*(?:(?:[-*•#]{1,4}|\d{1,2}[.)])\s+|\d{1,2}、)?"),
    )


class Sentence(Struct, frozen=True):
    text: str
    masked: str
    """The same length as `text`, with what stands in quotation marks blotted out."""

    def clauses(self) -> list[int]:
        """Where each clause starts."""
        ends = (found.end() for found in _patterns().clause_end.finditer(self.masked))
        return [0, *(end for end in ends if end < len(self.masked))]

    def reports(self, before: int) -> bool:
        """Whether what follows `before` may be somebody else's words."""
        return bool(_patterns().reporting.search(self.masked, 0, before))

    def excerpt(self, start: int, end: int, limit: int) -> tuple[int, int]:
        """The whole clauses around a span that weigh no more than `limit`; failing that, the words around it."""
        if _weight(self.text) <= limit:
            return 0, len(self.text)
        reach = limit if self.text.isascii() else limit // 3
        low, high = max(0, start - reach), min(len(self.text), end + reach)
        bounds = [0, *(m.end() for m in _patterns().clause_end.finditer(self.masked, low, high)), len(self.text)]
        left, right = max(b for b in bounds if b <= start), min(b for b in bounds if b >= end)
        if _weight(self.text[left:right]) > limit:
            left, right = max(left, start - reach // 2), min(right, end + reach // 2)
            return self.text.find(" ", left, start) + 1 or left, max(self.text.rfind(" ", end, right), 0) or right
        left = min(b for b in bounds if b <= left and _weight(self.text[b:right]) <= limit)
        return left, max(b for b in bounds if b >= right and _weight(self.text[left:b]) <= limit)


def sentences(text: str) -> Iterator[Sentence]:
    patterns = _patterns()
    masked = text
    if any(mark in text for mark in "\"'`“‘「『《"):
        masked = patterns.quoted.sub(lambda found: '"X' + "x" * (len(found[0]) - 3) + '"', text)
    masked, start = masked.replace("’", "'"), 0
    for end in (*(found.end() for found in patterns.sentence_end.finditer(masked)), len(text)):
        first = patterns.bullet.match(text, start, end).end()
        if said := text[first:end].rstrip():
            yield Sentence(said, masked[first : first + len(said)])
        start = end


def own_words(text: str) -> list[Sentence]:
    """The sentences that the author wrote as themselves."""
    typed = undelimited(text)
    long = _weight(typed) > _TYPED
    if long:
        typed = typed[: _OPENING if typed.isascii() else _OPENING // 2]
        typed = typed.partition("\n\n")[0] if "\n\n" in typed else typed + "…"
    if not long and not any(mark in typed for mark in ":：\n"):
        return list(sentences(typed))
    own: list[Sentence] = []
    for sentence in sentences(typed):
        if long and sentence.text.endswith("…"):
            break
        if (end := _introduces(sentence, long or f"{sentence.text}\n" in typed)) is not None:
            return [*own, Sentence(sentence.text[:end], sentence.masked[:end])]
        own.append(sentence)
    return own


def undelimited(text: str) -> str:
    """The start of a text without its code, quoted blocks and tagged documents, and what follows a long one."""
    patterns = _patterns()
    head = "<".join(text[:_READ].split("<", _TAGS)[:_TAGS]).replace("\r\n", "\n")
    if not patterns.may_be_delimited.search(head):
        return head
    typed: str = patterns.delimited.sub("\n", head).strip()
    if len(text) > _READ and _weight(typed) <= _TYPED:
        opened = list(patterns.delimited.finditer(head))[-1:]
        for found in opened:
            closing = found[1] or f"</{found[2]}>"
            if found.end() == len(head) and (at := text.find(closing, _READ)) >= max(len(text) - _OPENING, 0):
                typed += "\n" + patterns.delimited.sub("\n", text[at + len(closing) :])
    return typed


def _introduces(sentence: Sentence, ends_line: bool) -> int | None:
    """Where the sentence hands over to somebody else's text, as "Translate this:" does."""
    patterns = _patterns()
    colon = re.search(r"[:：](?!\d|//)", sentence.masked)
    if not colon and not ends_line:
        return None
    lead = sentence.masked[: colon.start()] if colon else sentence.masked
    handled, document, pointer = (p.search(lead) for p in (patterns.handled, patterns.document, patterns.pointer))
    if colon:
        hands_over = handled or patterns.reporting.search(lead) or (document and pointer)
        hands_over = hands_over or (document and sentence.masked.endswith((":", "：")))
        hands_over = hands_over or patterns.opens.search(lead[-40:]) or patterns.wording.search(lead)
    else:
        hands_over = pointer and (handled or document)
        if not hands_over and len(lead) < 60 and not re.search("(?i)always|never|don't|when|以后|每次|[别不]", lead):
            hands_over = patterns.wording.search(lead)
    own_rules = patterns.rules.search(lead) and not (document or patterns.reporting.search(lead))
    return len(lead) if hands_over and not own_rules else None


def _weight(text: str) -> int:
    """A length under which a Chinese character, which says as much as several letters, counts for three."""
    return len(text.encode("utf-8", "replace"))
