from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from shop import look_up

model = ChatOpenAI(model="gpt-5.4").bind_tools([look_up])


def think(state):
    return {"messages": [model.invoke(state["messages"])]}


async def think_async(state):
    return {"messages": [await model.ainvoke(state["messages"])]}


def graph_of(node):
    graph = StateGraph(MessagesState).add_node("model", node).add_node("tools", ToolNode([look_up]))
    graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    return graph.compile()


graph, async_graph = graph_of(think), graph_of(think_async)


def text_of(chunks):
    return "".join(chunk.content for chunk, source in chunks if source["langgraph_node"] == "model")


def answer(case):
    state = {"messages": [case["question"]]}
    if case["stream"]:
        return text_of(graph.stream(state, stream_mode="messages"))
    return graph.invoke(state)["messages"][-1].content


async def answer_async(case):
    state = {"messages": [case["question"]]}
    if case["stream"]:
        return text_of([each async for each in async_graph.astream(state, stream_mode="messages")])
    return (await async_graph.ainvoke(state))["messages"][-1].content
