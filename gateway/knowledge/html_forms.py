"""The controls of a web page's forms, as the text that they show."""

from selectolax.lexbor import LexborNode

_WITHOUT_TEXT = ("password", "hidden", "file", "range", "color")


def write_choices(select: LexborNode) -> None:
    """Replaces the options of a list with what is chosen, followed by what else a visitor could choose."""
    options = select.css("option")
    chosen = [option for option in options if "selected" in option.attributes]
    if "multiple" not in select.attributes:
        chosen = chosen[-1:]
        if not chosen and select.attributes.get("size") in (None, "", "0", "1"):
            chosen = [option for option in options if "disabled" not in option.attributes][:1]
    taken = {option.mem_id for option in chosen}
    others = [one for one in options if one.mem_id not in taken and not {"hidden", "disabled"} & {*one.attributes}]
    text, rest = _labels(chosen), _labels(others)
    if rest:
        text += f" (other choices: {rest})" if text else f"(choices: {rest})"
    for child in list(select.iter(include_text=True)):
        child.decompose(recursive=False)
    select.insert_child(f" {text} ")


def write_field(field: LexborNode) -> None:
    """Puts what an `input` shows beside it, and keeps a button or a text area apart from its neighbours."""
    given = {name: value or "" for name, value in field.attributes.items()}
    kind = given.get("type", "").lower()
    if field.tag != "input":
        text = ""
        field.insert_after(" ")
    elif kind in ("checkbox", "radio"):
        text = "☒" if "checked" in given else "☐"
    elif kind in _WITHOUT_TEXT:
        text = ""
    else:
        text = given.get("alt" if kind == "image" else "value", "")
    if given.get("placeholder") and not (text or given.get("value") or field.text().strip()):
        text = f"(hint: {given['placeholder']})"
    field.insert_before(f" {text} ")


def _labels(options: list[LexborNode]) -> str:
    return "; ".join(filter(None, (option.attributes.get("label") or option.text().strip() for option in options)))
