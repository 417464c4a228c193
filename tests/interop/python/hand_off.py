"""Usage: python hand_off.py CONFIG legacy|auto

Takes a task from the owner, hands it to @shouter, and passes the result back.
"""

import json
import re
import sys
from pathlib import Path
from typing import Any

import anyio
import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client


def transport(server: dict[str, Any]) -> Any:
    if "url" not in server:
        return StdioServerParameters(**server)
    http = httpx2.AsyncClient(headers=server["headers"], timeout=60)
    return streamable_http_client(server["url"], http_client=http)


async def hand_off(server: dict[str, Any], mode: str) -> None:
    async with Client(transport(server), mode=mode) as client:

        async def call(name: str, **arguments: object) -> str:
            result = await client.call_tool(name, arguments)
            assert not result.is_error, result.content[0].text
            return result.content[0].text

        tools = [tool.name for tool in (await client.list_tools()).tools]
        mail = await call("my_tasks")
        # A wait that the client has given up must not take the result.
        with anyio.move_on_after(0.3) as wait:
            await call("my_tasks", wait_seconds=600)
        assert wait.cancelled_caught
        body = re.findall("<.*>", mail)[0]
        await call("send_message", to="shouter", kind="task", body=body)
        result = re.findall("<[A-Z ]*>", await call("my_tasks", wait_seconds=30))[0]
        task = re.findall(r"tsk_\w+", mail)[0]
        await call("complete_task", task_id=task, result=result)
        print(json.dumps({"tools": tools, "version": client.protocol_version}))


config = json.loads(Path(sys.argv[1]).read_text())
anyio.run(hand_off, config["mcpServers"]["crewline"], sys.argv[2])
