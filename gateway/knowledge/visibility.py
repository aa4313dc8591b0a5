"""What a web page hides or strikes through. Hidden text counts only if something on the page can open it."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress

import tinycss2
from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

_HIDES = re.compile(r"(?i)(?<![\w-])(?:display\s*:\s*none|visibility\s*:\s*(?:hidden|collapse)|mso-hide\s*:\s*all)")
_SHOWS = re.compile(r"(?i)(?<![\w-])(?:display\s*:\s*+(?!none)|visibility\s*:\s*visible)")
_STRIKES = re.compile(r"(?i)text-decoration[\w-]*\s*:[^;]*line-through")
_NAMES_AN_ID = ("aria-controls", "aria-owns", "aria-describedby", "popovertarget", "commandfor", "for")
_TOGGLES = "[aria-expanded], [onclick], :is(h1, h2, h3, h4, h5, h6, dt) :is(button, [role=button])"
_STRING = r""""[^"\n]*"|'[^'\n]*'|`[^`]*`"""
_NAME = r"[#.]?[\w-]+"


class Visibility:
    """Must be made while the page still has its scripts and styles. Files that the page links to are not fetched."""

    def __init__(self, page: LexborHTMLParser) -> None:
        self._page = page
        scripts = page.css("script:not([type*=json])")
        self._has_scripts = bool(scripts)
        self._opened = {*_names_in(script.text() for script in scripts), *_targets(page)}
        sheets = (sheet.text() for sheet in page.css("style:not([media=print], noscript *)"))
        rules = [rule for sheet in sheets for rule in _rules(sheet)]
        # A rule for another state or screen, such as `.open .answer`, shows what `.answer` hides.
        shown = {name for selector, style, _ in rules if _SHOWS.search(style) for name in _subject(selector)}
        always = [(selector, style) for selector, style, is_always in rules if is_always]
        self._hiding = [s for s, style in always if _HIDES.search(style) and not shown.intersection(_subject(s)[:1])]
        self._striking = [selector for selector, style in always if _STRIKES.search(style)]

    def hidden(self) -> list[LexborNode]:
        """The outermost elements that are hidden and that nothing opens."""
        by_rule = (node for node in self._selected(self._hiding) if not _SHOWS.search(_given(node, "style")))
        marked = self._page.css("[hidden], dialog:not([open]), datalist")
        nodes = {node.mem_id: node for node in (*marked, *self._styled(_HIDES), *by_rule)}.values()
        pairs, landmarks = Counter(map(_pair, nodes)), len(self._page.css("h1, main"))
        return _outermost(
            node
            for node in nodes
            if not self._can_open(node, is_repeated=pairs[_pair(node)] > 1)
            # A page may hide all of itself until it has loaded.
            and node.tag not in ("html", "body")
            and not 0 < landmarks == len(node.css("h1, main"))
        )

    def struck(self) -> list[LexborNode]:
        return _outermost([*self._page.css("del, s, strike"), *self._styled(_STRIKES), *self._selected(self._striking)])

    def _can_open(self, node: LexborNode, *, is_repeated: bool) -> bool:
        if _given(node, "hidden") == "until-found" or _given(node, "role") == "tabpanel" or self._is_named(node):
            return True
        label = _before(node)
        if label is None or not label.text().strip():
            return False
        for control in label.css(f"{_TOGGLES}, button, [role=button]" if self._has_scripts else _TOGGLES):
            if control.text().strip() == label.text().strip() and "aria-controls" not in control.attributes:
                return True
        # A script in another file opens an accordion, which is a run of like labels, each before a like hidden text.
        is_label = label.tag != "p" or bool(_given(label, "class"))
        return self._has_scripts and is_repeated and is_label and _pair(label)[:2] != _pair(node)[:2]

    def _is_named(self, node: LexborNode) -> bool:
        names = [f".{name}" for name in _given(node, "class").split()] + [f"#{node.id}"] * bool(node.id)
        labels = self._selected(
            f'[id="{label}"]:is({_TOGGLES}, button)' for label in _given(node, "aria-labelledby").split()
        )
        return not self._opened.isdisjoint(names) or any(True for _ in labels)

    def _styled(self, style: re.Pattern[str]) -> Iterator[LexborNode]:
        return (node for node in self._page.css("[style]") if style.search(_given(node, "style")))

    def _selected(self, selectors: Iterable[str]) -> Iterator[LexborNode]:
        for selector in selectors:
            # A browser also passes over a selector that it does not know.
            with suppress(SelectolaxError):
                yield from self._page.css(selector)


def _rules(sheet: str) -> Iterator[tuple[str, str, bool]]:
    """Each selector, with its declarations and whether it holds on every screen."""
    stack = [(rule, True) for rule in tinycss2.parse_stylesheet(sheet, skip_comments=True)]
    while stack:
        rule, is_always = stack.pop()
        if rule.type == "qualified-rule":
            style = tinycss2.serialize(token for token in rule.content if token.type != "comment")
            selectors = re.split(r",(?![^(]*\))", tinycss2.serialize(rule.prelude))
            yield from ((selector.strip(), style, is_always) for selector in selectors)
        elif rule.type == "at-rule" and rule.content:
            stack += ((inner, False) for inner in tinycss2.parse_rule_list(rule.content))


def _subject(selector: str) -> list[str]:
    """The names by which a selector picks its element: `.tab` and `.active` in `.tabs > div.tab.active`."""
    last = re.split(r"[\s>+~]", re.sub(r"\([^)]*\)|\[[^\]]*\]", "", selector))[-1]
    return re.findall(r"[#.][\w-]+", last) or re.findall(r"^\w+", last)


def _names_in(scripts: Iterable[str]) -> Iterator[str]:
    """The ids and classes in the strings of scripts, as selectors. A bare word may be an id."""
    for text in (text for script in scripts for text in re.findall(_STRING, script)):
        yield from (name for name in re.findall(_NAME, text) if name[0] in "#.")
        yield f"#{text[1:-1]}"


def _targets(page: LexborHTMLParser) -> Iterator[str]:
    """The ids and classes that links, buttons and labels point to, as selectors."""
    for node in page.css("body *"):
        for attribute, value in node.attributes.items():
            if not value:
                continue
            if attribute.startswith("on") or value.startswith("javascript:"):
                yield from _names_in([value])
            elif attribute in _NAMES_AN_ID or (attribute.startswith("data-") and value != node.id):
                yield from (name if name[0] in "#." else f"#{name}" for name in value.split())
            elif attribute == "href":
                yield value


def _before(node: LexborNode) -> LexborNode | None:
    before = node.prev
    while before and not before.is_element_node:
        before = before.prev
    return before


def _pair(node: LexborNode) -> tuple[str | None, ...]:
    """The tag and the class of an element, and of the one before it."""
    return tuple(name for one in (node, _before(node)) if one for name in (one.tag, _given(one, "class")))


def _given(node: LexborNode, attribute: str) -> str:
    return node.attributes.get(attribute) or ""


def _outermost(nodes: Iterable[LexborNode]) -> list[LexborNode]:
    by_id, outermost = {node.mem_id: node for node in nodes}, []
    for node in by_id.values():
        above = node.parent
        while above and above.mem_id not in by_id:
            above = above.parent
        if above is None:
            outermost.append(node)
    return outermost
