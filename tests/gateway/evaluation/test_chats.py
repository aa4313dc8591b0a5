import gzip
import json
import re

import pytest

from gateway.core.errors import OperatorError
from gateway.evaluation.chats import Question, chat_of, read_chats
from tests.talk import assistant, system, turn, user

CHAT = {"messages": turn("我叫张三\u2028好"), "questions": [{"question": "Who?", "evidence": ["张三"]}]}
LINE = json.dumps(CHAT, ensure_ascii=False)


def read(tmp_path, name, data):
    (tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return read_chats(tmp_path / name, questions=True)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.jsonl", f"{LINE}\n{LINE}"),
        ("a.jsonl", f"\ufeff{LINE}\r\n\r\n  \r\n\ufeff{LINE}\r\n"),
        ("a.jsonl.gz", gzip.compress(f"\ufeff{LINE}\n{LINE}\n".encode(), mtime=0)),
        ("a.json", json.dumps([CHAT, CHAT], indent=2)),
        ("a.YML", f"\ufeff{json.dumps(CHAT)}\r\n---\r\n{json.dumps(CHAT)}\r\n---\r\n"),
    ],
    ids=range(5),
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, name, data):
    expected = (CHAT["messages"], (Question("Who?", ("张三",), ()),))
    assert [(chat.messages, chat.questions) for chat in read(tmp_path, name, data)] == [expected] * 2


def test_yaml_values_stay_as_they_were_typed(tmp_path):
    typed = ["no", "0123", "1.10", "12:30", "2024-05-01", "42", "true", "=", "${HOME}"]
    (chat,) = read(tmp_path, "a.yaml", "messages:\n" + "".join(f"- user: {text}\n" for text in typed))
    assert chat.messages == [user(text) for text in typed]


@pytest.mark.parametrize(
    ("name", "data", "problem"),
    [
        ("a.jsonl", f"{LINE}\n\n{LINE[:-1]}\n{LINE}", ":3: not valid JSON"),
        ("a.jsonl", f"{LINE}\n".encode() + '"张"'.encode("gbk"), ":2: is not UTF-8"),
        ("a.jsonl", f'{LINE}\n{{"messages": [{{"role": "human"}}]}}', ':2: message 1: unknown role "human"'),
        ("a.jsonl", '{"text": "hi"}', ':1: a conversation needs "messages"'),
        ("a.jsonl", "\n", ": holds no conversation"),
        ("a.gz", gzip.compress(LINE.encode(), mtime=0)[:-9], ": the gzip data is damaged"),
        ("a.yaml", "messages:\n- user: a\n- user: Note: b\n", ":3: not valid YAML"),
        ("a.yaml", "messages:\n- user: a\n  assistant: b\n  user: c\n", ":2: a key is given twice"),
        ("a.yaml", "messages:\n- user: a\nquestions:\n- question: b\n", ':4: question 1: needs "evidence"'),
        ("a.yaml", "messages:\n- user: My order is #4471\n", ':2: "#" begins a comment'),
        ("a.yaml", "messages: []\nquestions:\n- question: a\n  evidence: [13,500 yuan]", ":4: a comma ends"),
        ("a.yaml", "messages: []\nquestions:\n- {question: Well, how much, evidence: a}", ":3: a comma ends"),
        ("a.yaml", "messages: []\nquestions:\n- {question: Why?, evidence: a}", ":3: not valid YAML"),
        ("a.yaml", "messages:\n- User: a\n", ':2: message 1: unknown role "User". Did you mean "user"?'),
        ("a.yaml", "messages:\n- user：订单\n", ':1: message 1: "user：订单" needs ": "'),
        ("a.jsonl", '{"id": "1", "sent": {}, "received": {}}', ":1: this comes from `logs` or `export`"),
        ("a.yaml", "id:\u00a0a\nmessages:\n- user: a\n", ":1: has a no-break or full-width space"),
    ],
    ids=range(17),
)
def test_a_mistake_is_named_by_its_line_and_cause(tmp_path, name, data, problem):
    with pytest.raises(OperatorError, match=re.escape(name + problem)):
        read(tmp_path, name, data)


def test_a_greeting_and_a_second_reply_in_a_row_were_not_asked_for():
    messages = [system(), assistant("Hi."), *turn("a", "b"), assistant("c"), user("d")]
    assert list(chat_of({"messages": messages}, "file", 1).turns()) == [(messages[:3], messages[3]), (messages, None)]


def test_a_comment_a_quoted_hash_and_a_list_of_numbers_are_read_as_yaml_has_them(tmp_path):
    text = 'messages:\n- user: Hi # a note\n- user: "Order #7"\nquestions:\n- {question: a, evidence: [13, 500, C#]}'
    (chat,) = read(tmp_path, "a.yaml", text)
    assert (chat.messages, chat.questions[0].evidence) == ([user("Hi"), user("Order #7")], ("13", "500", "C#"))
