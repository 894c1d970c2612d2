"""Runs the Node scripts in this directory. Requires `npm install --prefix tests/node`."""

import asyncio
import json
from pathlib import Path

from tests.support.requirements import require_program, skip_or_fail

NODE_DIRECTORY = Path(__file__).parent


async def run_node(script, script_input):
    """Run `script` with `script_input` as JSON on stdin, and return its stdout parsed as JSON."""
    node = require_program("node")
    if not (NODE_DIRECTORY / "node_modules").is_dir():
        skip_or_fail("the Node clients are not installed: npm install --prefix tests/node")
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        node, NODE_DIRECTORY / script, stdin=pipe, stdout=pipe, stderr=pipe
    )
    stdout, stderr = await process.communicate(json.dumps(script_input).encode())
    assert process.returncode == 0, stderr.decode()
    return json.loads(stdout)
