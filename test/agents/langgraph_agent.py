"""A LangGraph agent that knows nothing of Belay but its standard input.

Its arguments are the provider, which is anthropic or openai, and the model.
"""

import json
import sys
from typing import TypedDict

from langchain_anthropic import ChatAnthropic
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition


class Task(TypedDict):
    description: str


@tool
def double(n: int) -> int:
    """Doubles a number."""
    return 2 * n


provider, name = sys.argv[1:]
chat = ChatOpenAI(model=name) if provider == "openai" else ChatAnthropic(model_name=name, timeout=None, stop=None)
model = chat.bind_tools([double])


def call_model(state: MessagesState) -> MessagesState:
    return {"messages": [model.invoke(state["messages"])]}


graph = StateGraph(MessagesState)
graph.add_node("model", call_model)
graph.add_node("tools", ToolNode([double]))
graph.add_edge(START, "model")
graph.add_conditional_edges("model", tools_condition)
graph.add_edge("tools", "model")

task: Task = json.load(sys.stdin)
result = graph.compile().invoke({"messages": [HumanMessage(task["description"])]})
print(result["messages"][-1].text)
