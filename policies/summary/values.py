"""Finds ids, contact details, amounts and dates, and ranks each by the words around it."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import islice
from types import SimpleNamespace

from msgspec import Struct

ESSENTIAL = 0.8
"""From this weight on, a fact is among the last to go."""
INCIDENTAL = 0.3
"""Up to this weight, nothing but its form says that a value matters."""

_PER_SENTENCE = 60
_THING = (
    r"(?<![a-z])(?:order|ticket|invoice|booking|reservation|confirmation|reference|ref|tracking|case|claim|account|"
    r"policy|serial|member(?:ship)?|customer|employee|student|passport|licen[cs]e|contract|transaction|receipt|"
    r"shipment|parcel|package|voucher|coupon|promo|rma|po|sku|vin|iban|pnr|id|code|pin|incident|"
    r"subscription|(?:card|account|number) (?:ending|ends)(?: in| with)?|last (?:four|4)(?: digits)?)s?(?![a-z])"
    r"|订单|訂單|工单|单号|运单|快递|发票|合同|账[号户]|帐号|卡号|会员号|编号|编码|序列号|工号|学号|身份证|护照|保单|"
    r"流水号|尾号|后四位|"
    r"预[订约]号|确认[号码]|取件码|验证码|优惠码|车牌"
)
_LINK = r"(?:[ :：#=*\"'`“(（-]|number|num|no\.?|ids?|code|is|was|are|it's|'s|号码?|是|为|就是){0,8}"
_DIGITS = r"\d{1,3}(?:[, ]\d{3}){1,4}(?:\.\d{1,2})?|\d{1,3}(?:\.\d{3}){1,4},\d\d|\d{1,12}(?:[.,]\d{1,4})?"
_CODES = "usd|eur|gbp|cny|rmb|jpy|cad|aud|chf|inr|hkd|sgd"
_SPELLED = (
    "one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|(?:thir|four|fif|six|seven|eigh|nine)teen|"
    "(?:twen|thir|for|fif|six|seven|eigh|nine)ty|hundred|thousand|million"
)
_HAN_DIGIT = "[一二两三四五六七八九]"
_CURRENCY = rf"(?:{_CODES}|dollars?|euros?|pounds?|yuan|yen|bucks|quid|rupees?|francs?|pesos?|kron\w\w?|grand)\b"
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|(?-i:May)|june?|july?|aug(?:ust)?|sep(?:t|tember)?|"
    r"oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b\.?"
)
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_VALUE = rf"""(?ix)
    (?<![a-z0-9_.+@/-])(?:
      (?P<email>[a-z0-9_.+-]{{1,64}}@[a-z0-9-]{{1,63}}(?:\.[a-z0-9-]{{1,63}}){{1,5}})
    | (?P<link>https?://[!-~]{{1,200}})
    | (?P<date>(?:19|20)\d\d[-/.]\d\d?[-/.]\d\d?(?![\w-]\d) | \d\d?[/.]\d\d?[/.](?:19|20)\d\d | \d\d?/\d\d?/\d\d\b
        | {_MONTH}[ ](?:the[ ])?{_DAY}\b | {_DAY}[ ](?:of[ ])?{_MONTH}
        | (?:\d{{4}}[ ]?年[ ]?)?[\d一二三四五六七八九十]{{1,2}}[ ]?月[ ]?[\d一二三四五六七八九十]{{1,3}}[ ]?[日号]
        | (?:mon|tues|wednes|thurs|fri|satur|sun)day[ ]at[ ]\d\d?
        | (?:周|星期)[一二三四五六日天](?:[上下晚早中午]{{0,2}}\d\d?[点:]|之?前))
    | (?P<amount>(?:[$€£¥￥₹]|(?:{_CODES})[ ]?)[ ]?(?:{_DIGITS})
        | (?:{_DIGITS})[ ]?(?:k|m|million|thousand)?[ ]?(?:{_CURRENCY}|[€$])
        | (?:{_DIGITS})[ ]?(?:[万亿千]?多?(?:元|块|美[元金]|欧元|日元|英镑|港币)|万)
        | (?:{_SPELLED})(?:-(?:{_SPELLED}))?[ ]{_CURRENCY}
        | [一二两三四五六七八九十][一二两三四五六七八九十百千万零]{{1,10}}(?:元|块钱?|美元)
        | \d{{1,3}}(?:,\d{{3}}){{1,4}}(?!\d) | \d{{1,3}}(?:\.\d\d?)?[ ]?%(?=[ ](?:discount|off|deposit|interest)))
    | (?P<sum>(?:{_HAN_DIGIT}|十)[十百]?{_HAN_DIGIT}?[万千百](?:零?{_HAN_DIGIT}[千百十]?){{0,4}}
        (?![十百千万个人名次年天米公字条件张本多]) | \d{{1,3}}(?:\.\d)?k\b(?![-/]))
    | (?P<day>(?<=the[ ])\d\d?(?:st|nd|rd|th)(?=$|[,.;!?]|[ ](?:at|and|but|so|or|in|of[ ](?:this|next))\b)
        | (?<=[月在是])\d\d?号(?![线楼门房院]))
    | (?P<phone>(?:\+\d[\d ()-]{{6,18}}\d | \(\d{{2,4}}\)[ ]?\d{{3,4}}[ -]?\d{{4}} | 1[3-9]\d{{9}}
        | 0\d{{2,4}}[ -]\d{{6,8}} | \d{{3,4}}[ .-]\d{{3,4}}[ .-]\d{{4}} | \d{{3}}-\d{{4}})(?![a-z0-9-]|[ ]\d))
    | (?P<code>\d{{4}}(?:[ ]\d{{4}}){{2,4}}
        | (?=[a-z_/-]{{0,40}}\d)[a-z\d]{{1,64}}(?:[-_/][a-z0-9]{{1,40}}){{0,8}}(?!\.\d)
        | (?-i:[A-Z]{{5,8}}))(?![a-z0-9])
    )
"""
_MEASURE = (
    r"(?i)\d+(?:st|nd|rd|th|s|[ap]m|[kmc]?[mgl]|[kmgt]b|[kmg]?hz|k|p|x|d|h|hrs?|mins?|ms|px|fps|lbs?|oz|ft|mph|mah|w|v)"
    r"|\d+(?:-[a-z]+)+|\d{1,4}[-/]\d{1,4}|\d+x\d+|(?:covid|utf|sha|gpt|iso|win|python|base|u?int|float|mid|top)-?\d+\w?"
)
_DEALING = (
    r"(?i)\b(?:total|refund\w*|budget|deposit|balance|owe[sd]?|charged?|bill(?:ed)?|quoted?|salary|rent|limit|"
    r"payment|c[oa]mes? to|amount|credit(?:ed)?|premium|loan|transfer\w*|agreed|approved|discount)\b"
    r"|金额|退款|预算|押金|定金|余额|总[共价计额]|[一合]共|合计|扣了|扣款|报价|工资|房租|月租|欠|付款|转账|赔|额度|贷款"
)
_PAID = r"(?i)(?:\b(?:i|we) (?:paid|spent)|我.{0,4}[付花交转充]了)\D{0,8}$"
_APPOINTED = (
    r"(?i)\b(?:deadline|due|appointment|deliver\w*|arriv\w+|expir\w+|renew\w*|scheduled?|booked|check-?in|depart\w*|"
    r"launch\w*|meeting|interview|flight|wedding|no later than)\b"
    r"|截止|到期|预约|送达|送到|到货|交付|交货|入住|出发|上线|会议|开会|面试|航班|婚礼|之前|期限"
)


@cache
def _patterns() -> SimpleNamespace:
    return SimpleNamespace(
        hint=re.compile(r"[\d@元块月前万千百A-Z](?:(?<![A-Z])|[A-Z]{4})"),
        value=re.compile(_VALUE),
        measure=re.compile(_MEASURE),
        thing=re.compile(_THING, re.I),
        label=re.compile(f"(?:{_THING}){_LINK}$", re.I),
        numbered=re.compile(r"(?i)(?:#|\b(?:number|no\.|id|code|reference|pnr)|[号码])(?:[ :：*]|is|是|为){0,4}$"),
        named=re.compile(
            r"(?i)(?:\b(?:my|our) (?:[\w-]+ ){1,3}is |(?:password|密码)(?: is |: |是|：)|我们?的\w{1,6}[是为])$"
        ),
        dealing=re.compile(_DEALING),
        appointed=re.compile(_APPOINTED),
        mine=re.compile(r"(?i)\b(?:my|our|me|i|we)\b|我(?!记得|知道|[看听查觉想])"),
        yours=re.compile(r"(?i)\b(?:your?|i've|i have)\b|您|你的|[已为给帮]你"),
        telephone=re.compile(r"(?i)\b(?:phone|mobile|cell|call|tel)\b|电话|手机"),
    )


class Value(Struct, frozen=True):
    kind: str
    """`id`, `number`, `email`, `phone`, `amount` or `date`."""
    text: str
    start: int
    end: int
    weight: float


def may_hold_values(text: str) -> bool:
    return bool(_patterns().hint.search(text)) or any(
        map(text.__contains__, ("dollar", "euro", "pound", "bucks", "quid"))
    )


def values(sentence: str, speaker: str) -> Iterator[Value]:
    """What the assistant says weighs less than what the user says, and counts only where it concerns the user."""
    patterns = _patterns()
    if not may_hold_values(sentence):
        return
    for found in islice(patterns.value.finditer(sentence), _PER_SENTENCE):
        start, end, kind = found.start(), found.end(), found.lastgroup or ""
        before, around = sentence[max(0, start - 40) : start], sentence[max(0, start - 80) : end + 60]
        personal = bool((patterns.mine if speaker == "user" else patterns.yours).search(around))
        alone = len(sentence) - len(found[0]) <= (12 if sentence.isascii() else 2)
        label = patterns.label.search(before)
        if kind == "code" or (kind == "phone" and label):
            kind, weight = "id", _code_weight(found[0], before, around, personal, alone)
            if found[0].isdigit() and len(found[0]) > 6 and not label and patterns.telephone.search(before):
                kind = "phone"
            elif weight < 0.5:
                named = len(found[0]) >= 3 and not found[0].isalpha() and patterns.named.search(before)
                kind, weight = "number", 0.7 if named else weight
            start -= len(label[0]) if label else 0
        if kind in ("email", "phone"):
            weight = 0.85 if personal or alone else 0.7 if kind == "email" else 0.4
        elif kind == "amount":
            weight = 0.7 if patterns.dealing.search(around) else 0.4 if personal or alone else 0.2
        elif kind == "date":
            weight = _date_weight(before, around, personal or alone)
        elif kind == "sum":
            # With no currency, as with no month, only the words around it say what a number is.
            kind, weight = "amount", 0.7 if patterns.dealing.search(around) or re.search(_PAID, before) else 0
        elif kind == "day":
            kind, weight = "date", 0.65 if patterns.appointed.search(around) else 0
        elif kind == "link":
            continue
        if speaker != "user":
            concerns_user = weight > 0.6 and (kind == "id" or (kind == "amount" and weight >= 0.7) or personal)
            weight = round(weight * 0.6, 2) if concerns_user else 0
        if weight:
            yield Value(kind, found[0], start, end, weight)


def _date_weight(before: str, around: str, personal: bool) -> float:
    if before.startswith("[") and "]" not in before:
        return 0  # The time stamp of a chat line or a log line.
    if _patterns().appointed.search(around):
        return 0.65
    return 0.4 if re.search(r"(?i)\b(?:my|our)\b|我们?的|我生日", around) else 0.25 if personal else 0.1


def _code_weight(code: str, before: str, around: str, personal: bool, alone: bool) -> float:
    patterns = _patterns()
    label, numbered = patterns.label.search(before), patterns.numbered.search(before)
    if code.isalpha():
        return 0.95 if label and (numbered or (personal and not around.isupper())) else 0
    if patterns.measure.fullmatch(code) and not (label and (numbered or len(code) > 6)):
        return 0
    counted = code.isdigit() and re.search(r"(?i)\b(?:to|i|we|please|can|could|will|'ll|'d) order $", before)
    if label and len(code) >= (2 if numbered else 3) and not counted:
        return 1.0 if personal or numbered else 0.95
    digits = sum(map(str.isdigit, code))
    if len(code) < 5 or (digits < 3 and not code.isupper()):
        return 0.5 if numbered and digits >= 3 else 0
    if patterns.thing.search(around):
        return 0.9
    if alone or (numbered and personal):
        return 0.8
    return 0.2 if code.isdigit() else 0.65 if personal else 0.5
