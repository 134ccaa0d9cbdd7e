"""Questions `vkwitness mcp` about the captures that mcp.rs leaves in the working directory."""

import asyncio
import json
import os
import subprocess
import sys
from typing import Any

from mcp import Client, ClientSession, StdioServerParameters, stdio_client
from mcp.types import TextContent

Json = dict[str, Any]
VKWITNESS = sys.argv[1]
MAX_REPLY = 16 * 1024


class Agent:
    def __init__(self, peer: Client | ClientSession) -> None:
        self.peer = peer

    async def ask(self, tool: str, **arguments: object) -> Json:
        result = await self.peer.call_tool(tool, {"file_path": "a.gfxr", **arguments})
        text = result.content[0]
        assert isinstance(text, TextContent) and not result.is_error, result
        assert len(text.text.encode()) <= MAX_REPLY, (tool, len(text.text))
        reply: Json = json.loads(text.text)
        assert reply == result.structured_content
        return reply

    async def pages(self, tool: str, key: str, **arguments: object) -> list[Json]:
        reply = await self.ask(tool, **arguments)
        items: list[Json] = reply[key]
        assert reply["next_cursor"], f"{tool} should take more than one page"
        while reply["next_cursor"]:
            reply = await self.ask(tool, **arguments, cursor=reply["next_cursor"])
            items += reply[key]
        return items

    async def refused(self, advice: str, tool: str, **arguments: object) -> None:
        result = await self.peer.call_tool(tool, {"file_path": "a.gfxr", **arguments})
        assert result.is_error and advice in str(result.content), result


async def check_listing(agent: Agent) -> None:
    tools = (await agent.peer.list_tools()).tools
    names = {tool.name for tool in tools}
    assert {
        "get_trace_info",
        "extract_frame_json",
        "list_findings",
        "get_object_history",
    } <= names
    for tool in tools:
        assert tool.description and tool.output_schema
        assert "file_path" in tool.input_schema["required"]
        assert tool.annotations and tool.annotations.read_only_hint
    prompt = await agent.peer.get_prompt("audit_trace", {"file_path": "a.gfxr"})
    assert "a.gfxr" in str(prompt.messages[0].content)


async def check_questions(agent: Agent) -> None:
    assert (await agent.ask("get_trace_info"))["frames"] == 6

    history = await agent.ask(
        "get_object_history",
        object="GBuffer_Diffuse",
        frame_range="2-6",
        kinds=["discard"],
    )
    assert [event["frame"] for event in history["events"]] == [2, 5]
    assert history["findings"][0]["rule"] == "undefined-discard"

    (discard,) = (await agent.ask("list_findings", rule="undefined-discard"))[
        "findings"
    ]
    assert discard["source"]["at"] == "passes.c:2 in to_source"
    assert (
        "UNDEFINED" in discard["source"]["code"]
        and "TRANSFER_DST_OPTIMAL" in discard["fix"]
    )
    (barrier,) = (await agent.ask("list_calls", from_index=discard["index"], limit=1))[
        "calls"
    ]
    assert barrier["objects"][0]["name"] == "GBuffer_Diffuse"

    (early,) = (await agent.ask("list_findings", object="Readback"))["findings"]
    calls = {call["call"] for call in [early, *early["related"]]}
    assert {"vkDestroyBuffer", "vkQueueSubmit"} <= calls

    target = await agent.ask(
        "check_target", file_path="demanding.gfxr", target_path="gpu.json"
    )
    assert (
        target["total"] == 1
        and "maxImageDimension2D" in target["findings"][0]["message"]
    )

    diff = await agent.ask("diff_traces", other_file_path="sound.gfxr")
    assert (
        diff["divergences"][0]["a"]["index"] == discard["index"] and not diff["alike"]
    )
    counts = await agent.ask(
        "diff_traces", other_file_path="sound.gfxr", section="counts"
    )
    assert counts["items"] == [{"what": "vkDestroyBuffer", "a": "1", "b": "0"}]


async def check_paging(agent: Agent, frames: list[Json]) -> None:
    assert (
        await agent.pages("extract_frame_json", "blocks", frame_range="2-3") == frames
    )
    assert (
        len(await agent.pages("list_calls", "calls", label="Filler", frame_range=4))
        == 401
    )
    for tool, key, arguments in [
        ("get_object_history", "events", {"object": 5}),
        ("list_objects", "objects", {}),
        ("list_findings", "findings", {}),
    ]:
        whole = await agent.ask(tool, **arguments)
        assert await agent.pages(tool, key, **arguments, limit=1) == whole[key]
        assert whole["total"] == len(whole[key])

    huge = {"file_path": "huge_call.gfxr"}
    reply = await agent.ask("list_calls", **huge, names=["vkUpdate*"])
    (cut,) = reply["cut"]
    assert cut["total"] == 5000
    pointer, index = cut["at"].removeprefix("/calls/0/args"), reply["calls"][0]["index"]
    infos = await agent.pages(
        "get_call_arguments", "elements", **huge, index=index, pointer=pointer
    )
    assert [info["range"] for info in infos] == ["0xffffffffffffffff"] * 5000


async def check_errors(agent: Agent) -> None:
    await agent.refused("has frames 1-7", "extract_frame_json", frame_range="100-110")
    await agent.refused("give frame_range", "extract_frame_json")
    await agent.refused("GBuffer_Diffuse", "get_object_history", object="GBuffer")
    await agent.refused("frame_range", "list_findings", frames="1")
    await agent.refused("next_cursor", "list_calls", cursor="first")
    await agent.refused("not a capture", "get_trace_info", file_path="gpu.json")


async def check_all(agent: Agent, frames: list[Json]) -> None:
    await check_listing(agent)
    await check_errors(agent)
    await check_questions(agent)
    await check_paging(agent, frames)


async def main(frames: list[Json]) -> None:
    server = StdioServerParameters(
        command=VKWITNESS, args=["mcp"], env=dict(os.environ)
    )
    # The protocol with a handshake, then the later one without.
    async with stdio_client(server) as streams, ClientSession(*streams) as session:
        assert 0 < len((await session.initialize()).instructions or "") <= 2048
        await check_all(Agent(session), frames)
    async with Client(server) as client:
        await check_all(Agent(client), frames)


if __name__ == "__main__":
    lines = subprocess.check_output(
        [VKWITNESS, "convert", "a.gfxr", "--frames", "2-3", "--names"]
    )
    asyncio.run(main([json.loads(line) for line in lines.splitlines()[1:]]))
