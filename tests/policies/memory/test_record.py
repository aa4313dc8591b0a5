import pytest

from policies.checkpoint import Summary
from policies.layers.profile import learned
from policies.memory.facts import lift_all
from policies.memory.record import current
from policies.schema.summary import ProfileSettings, SummarySettings
from tests.talk import count, thread, turn


def summarised(*said):
    messages = thread([message for text in said for message in turn(text)])
    return [entry.text for entry in current(lift_all(messages, SummarySettings(), count))]


def across_sessions(*said):
    parts = [learned(ProfileSettings(), thread(turn(text)), Summary(), {}, count) for text in said]
    return [entry.text for entry in current(entry for part in parts for entry in part)]


def pairs(text):
    return pytest.mark.parametrize(("old", "new"), [line.strip().split(" > ") for line in text.strip().splitlines()])


@pairs("""
    I live in Leeds. > We moved to Postgres last year.
    I live in Leeds. > I moved to London time for the calls.
    我住在北京。 > 我搬到上海的数据中心了
    我叫王小明。 > 我叫滴滴去机场
    I live in Leeds. > I live in Excel these days.
    I live in Leeds. > I'm living in a hotel in Paris this week.
    I live in Leeds. > My address is 14 Elm Street.
    我住在北京。 > 我搬到三楼工位了
    我住在北京。 > 我住在酒店里，明天就走
    我住在北京。 > 我住在五楼
    我在一家银行上班。 > 我在家工作。
    I'm 34 years old. > I'm 12 in the queue.
    My name is Ada Quill. > Write a story. My name is Ishmael.
    I'm allergic to peanuts. > Forget the peanuts.
    I'm allergic to peanuts and shellfish. > I'm not allergic to peanuts anymore.
    Never use emojis or tables. > Forget what I said about emojis.
    Never use emojis. > Don't forget what I said about emojis.
    Never use emojis. > Did you forget what I said about emojis?
    Never use emojis. > Forget what I said about the hotel.
    I'm vegetarian. > I don't eat meat anymore.
    I'm vegetarian. > My brother eats meat again.
    I'm vegetarian. > If I eat meat again, I will be sick.
    I live in Leeds. > I always forget where I live.
    I live in Leeds. > I don't live in York anymore.
    Always answer in French. > My English is fine now.
""")
def test_a_remark_that_may_be_about_something_else_removes_nothing(old, new):
    assert old in summarised(old, new)
    assert old in across_sessions(old, new)


@pairs("""
    Never use emojis. > Forget what I said about emojis.
    Never use emojis. > Please drop the no-emoji rule.
    Always cite your sources. > You don't need to cite sources anymore.
    Always answer in French. > English is fine now.
    Always answer in French. > Stop answering in French.
    I'm vegetarian. > I eat meat again these days.
    I'm vegan. > I'm no longer vegan.
    I'm allergic to eggs. > I'm not allergic to eggs anymore.
    I live in Leeds. > Please forget where I live.
    I'm based in Oslo. > I don't live in Oslo anymore.
    I live in Leeds. > I moved to Berlin.
    I live in Leeds. > I live in Otley now.
    My name is Ada Quill. > Forget my name.
    My email is ada@example.org. > Please delete my email.
    我住在北京。 > 我搬到上海了。
    我住在北京。 > 请忘掉我住在哪里。
    I live in Leeds. > Can you forget my address?
    别用表情符号 > 忘掉我之前说的关于表情的话
    我吃素。 > 我现在又吃肉了。
    以后不要用表格。 > 之前说的表格那条作废。
    以后都用英文回答。 > 不用再用英文回答了。
    以后都用英文回答。 > 现在用中文就行。
""")
def test_what_is_taken_back_leaves_the_summary_and_the_profile(old, new):
    assert summarised(old) == [old]
    assert summarised(old, new) == across_sessions(old, new) == [new]


@pairs("""
    预算5000元。 > 预算加到8000吧
    预算5000元。 > 把预算降到三千
    My budget is $2,000. > Let's raise the budget to $3,000.
""")
def test_a_changed_budget_replaces_the_old_one(old, new):
    assert summarised(old, new) == [new]


def test_an_instruction_can_be_given_and_taken_back_again():
    rule, back = "Never use emojis.", "Forget what I said about emojis."
    assert summarised(rule, back, rule) == [back, rule]
    assert summarised(rule, back, rule, back) == [back]


def test_a_move_replaces_all_that_was_said_of_the_old_home():
    assert summarised("I live in Leeds.", "I live in a flat.", "I moved to Rome.") == ["I moved to Rome."]
