"""Decides what a model is shown. Nothing here touches the network, the disk, the clock or the environment.

tenant      The name of the caller's gateway key; without gateway keys, a keyed hash of its credential.
session     Tenant + user + session id. A tree of messages: edits and regenerations are branches.
thread      One path through that tree: the history of this request, without its system prompt.
turn        A user message and all that follows until the next one.
step        What may be cut as a whole: a user message, or an assistant message with all its tool results.
policy      A named mode: a budget, its layers, and optional request settings.
layer       One source of context: window, transcript, summary, retrieval, tool_results, knowledge, profile.
item        A piece that a layer offers, with its source, origin, score and tokens.
checkpoint  A stored cut of a thread, with the summary of what lies before it.
plan        The items kept, shortened and dropped, each with its reason, and the messages that result.
snapshot    The record of one request: route, plan, reply, usage and timing.
"""
