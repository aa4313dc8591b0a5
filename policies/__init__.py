"""Decides what a model is shown. Nothing here touches the network, the disk, the clock or the environment.

The words that the code and the docs use:

tenant          The name of the caller's gateway key; without gateway keys, a keyed hash of its credential.
session         Tenant + user + session id + agent. A tree of messages: edits and regenerations are branches.
thread          One path through that tree: the history of this request, without its system prompt.
head            The last message of the session's current thread.
turn            A user message and all that follows until the next one.
step            What may be cut as a whole: a user message, or a reply with all its tool results.
dialect         The wire format of one API, such as chat completions.
content         One message, seen as its ordered parts: text, media, tool calls, tool results and opaque parts.
edit            A change that a dialect can make to a message, such as putting text in front of it.
id              A hash of a message's meaning and of its parent's id.
form            A hash of a message's exact JSON and of its parent's form.
policy          A named set of settings: a budget, its layers, and optional request settings.
route           A rule that chooses the policy for a request.
mode            The policy that a session is in, with what routing needs in order to stay in it or leave it.
budget          The most tokens that a request may take.
context window  The most tokens that a model takes. "Window" alone is always the next word.
window          The newest messages, which are sent as messages.
layer           One source of context, such as the transcript, retrieval or knowledge.
item            One rendering of a piece of text that a layer could add, with its origin and score.
offer           All the items of one layer, most important first. The packer takes those that fit.
section         What the packer took of one offer: a block of text, or old steps that stay as messages.
block           The delimited text in which selected items reach the model, in front of a user message.
collection      A named set of the operator's documents. They are searched in passages of about 200 tokens.
cut             The place in a thread where the window begins.
checkpoint      A stored cut, with the sections that stand in for what lies before it. Those are the past.
shape           A hash of the settings that a checkpoint or a summary depends on.
entry           One line of a summary or a profile. To strike one is to remove it by hand, for good.
plan            Which messages are sent, and the edits to make to them.
attempt         One plan for a request, sent to one upstream. A retry or a fallback is a further attempt.
round           One further request within an attempt, which answers the model's call of the recall tool.
snapshot        The record of one attempt: route, plan, reply, usage and timing.
"""
