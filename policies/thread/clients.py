"""The states of a session's client, by which `history_for` decides."""

from typing import Literal

Client = Literal["sends_new", "resends_loop", "resends", "moved_once", "keeps_last", "reworded_once", "rewords"]
"""What a session's requests have shown about its client.

sends_new      It has sent only new messages, or the steps of its current turn.
resends_loop   It is resending the whole of a tool loop, and no earlier turn has shown whether it keeps a history.
resends        It has resent its history, or continued a reply by id.
moved_once     It resends, and its last request left out the oldest messages.
keeps_last     It has done that twice in a row, so it keeps only its last messages.
reworded_once  It resends, and has once changed its first message and nothing after it.
rewords        It has done that twice, as a client that puts a clock there does.
"""


def keeps_history(client: Client) -> bool:
    return client not in ("sends_new", "resends_loop")


def after_growing(client: Client, stored_calls_wait: bool) -> Client:
    """The state after a request that holds the whole stored thread. A step of a tool loop breaks no run of moves."""
    if client in ("reworded_once", "rewords") or (client == "moved_once" and stored_calls_wait):
        return client
    return "resends"
