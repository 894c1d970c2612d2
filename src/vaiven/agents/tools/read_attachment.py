"""The built-in tool that lets a model search and page through a truncated file."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from vaiven.agents.attempt import AttemptContext
from vaiven.agents.tools.base import ToolError, ToolResult
from vaiven.attachments import jobs
from vaiven.attachments.resolver import ExtractedFile, format_attachment
from vaiven.models.base import ToolSpec

SPEC = ToolSpec(
    "read_attachment",
    "Read more of an attachment that was shortened: search it, or read it part by part.",
    {
        "type": "object",
        "properties": {
            "file": {"type": "string", "description": "The attachment's id or name."},
            "search": {"type": "string", "description": "Words to look for."},
            "part": {"type": "integer", "minimum": 1, "description": "Which part to read."},
        },
        "required": ["file"],
    },
)


@dataclass(frozen=True)
class ReadAttachmentTool:
    files: Sequence[ExtractedFile]
    max_tokens: int
    spec: ToolSpec = SPEC
    kind: Literal["tool"] = "tool"
    label: str = "Reading the file"
    timeout_seconds: float = 60
    accepts_files: bool = False
    read_only: bool = True

    async def run(
        self, arguments: dict[str, Any], attempt: AttemptContext, call_id: str
    ) -> ToolResult:
        file = next(
            (
                candidate
                for candidate in self.files
                if arguments["file"] in (candidate.id, candidate.name)
            ),
            None,
        )
        if file is None or file.source is None:
            names = ", ".join(
                f"{listed_file.name} (id {listed_file.id or listed_file.name})"
                for listed_file in self.files
            )
            raise ToolError(f"No such attachment. The shortened ones are: {names}")
        run_job = attempt.attachments.file_processor.run_short_job
        if query := arguments.get("search"):
            passages = await run_job(jobs.search_text, file.source, query, self.max_tokens)
            return ToolResult(format_attachment(file, passages) if passages else "Nothing matches.")
        part_number = int(arguments.get("part", 1))
        text, part_count = await run_job(
            jobs.get_text_page, file.source, part_number, self.max_tokens
        )
        return ToolResult(f"Part {part_number} of {part_count}.\n{format_attachment(file, text)}")
