"""An agent on OpenAI's Agents SDK. It is run as: PROGRAM MODE TEXT, where MODE is chain, session or compact."""

import asyncio
import sys
from pathlib import Path

from agents import Agent, OpenAIResponsesCompactionSession, Runner, SQLiteSession, function_tool


@function_tool
def read_file(path: str) -> str:
    """Reads a file."""
    return Path(path).read_text()


async def main(mode, text):
    helper = Agent(name="helper", instructions="You help with one part.", tools=[read_file], model="gpt-5.6")
    tools = [read_file, helper.as_tool("helper", "Takes one part of the work.")]
    agent = Agent(name="reviewer", instructions="You review code.", tools=tools, model="gpt-5.6")
    session, last = SQLiteSession("s", "session.db"), Path("last-response")
    if mode == "compact":
        compacting = OpenAIResponsesCompactionSession("s", session, model="gpt-5.6", compaction_mode="input")
        await compacting.run_compaction({"force": True})
        return
    previous = last.read_text() if last.exists() else None
    memory = (
        {"auto_previous_response_id": True, "previous_response_id": previous}
        if mode == "chain"
        else {"session": session}
    )
    result = await Runner.run(agent, text, max_turns=200, **memory)
    last.write_text(result.last_response_id)
    print(result.final_output)


asyncio.run(main(*sys.argv[1:]))
