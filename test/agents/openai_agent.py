"""An agent on the OpenAI Agents SDK that knows nothing of Belay but its standard input.

Its argument is the model.
"""

import json
import sys
from typing import TypedDict

from agents import Agent, Runner, function_tool


class Task(TypedDict):
    description: str


@function_tool
def double(n: int) -> int:
    """Doubles a number."""
    return 2 * n


agent = Agent[None](name="Calculator", instructions="You calculate.", model=sys.argv[1], tools=[double])
task: Task = json.load(sys.stdin)
print(Runner.run_sync(agent, task["description"]).final_output)
