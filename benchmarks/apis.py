"""The gateway's CPU in the Responses and Messages APIs, beside its CPU in chat completions."""

import asyncio
import statistics

from benchmarks import processes
from benchmarks.overhead import per_chunk, per_request, spread

_ROUNDS = 5
_APIS = {
    "chat completions": ("chat/completions", "gpt-4o"),
    "Responses": ("responses", "gpt-5.6"),
    "Messages": ("messages", "claude-opus-5-5"),
}
"""The last two models get cache marks, and the last binds its thinking, which is the most that an API costs."""


async def main() -> None:
    measures = {
        "a request of 200 messages": lambda server, name, api: per_request(server, name, 200, 20, *api),
        "a request of 1,000 messages": lambda server, name, api: per_request(server, name, 1000, 8, *api),
        "a streamed chunk": lambda server, name, api: per_chunk(server, name, 500, *api),
    }
    chat, *others = _APIS
    async with processes.upstream() as upstream, processes.gateway(f"{upstream.url}/v1") as gateway:
        print(f"CPU milliseconds, the median of {_ROUNDS} rounds in which the APIs take turns:")
        for number, (what, measure) in enumerate(measures.items()):
            rounds = [
                {name: await measure(gateway, f"{number}-{n}", api) for name, api in _APIS.items()}
                for n in range(_ROUNDS)
            ]
            ms = statistics.median(taken[chat] for taken in rounds)
            ratios = (f"{name} {spread([taken[name] / taken[chat] for taken in rounds])}" for name in others)
            print(f"  {what}: {chat} {ms:.3f}; as a multiple of that, {', '.join(ratios)}")


if __name__ == "__main__":
    asyncio.run(main())
