"""Shortens files, tool results and history to excerpts that match the question."""

import asyncio
from dataclasses import dataclass, field

from vaiven.attachments import jobs
from vaiven.attachments.processor import FileProcessor
from vaiven.attachments.resolver import (
    ExtractedFile,
    format_attachment,
)
from vaiven.core.parts import Notice
from vaiven.models.base import VolatileText
from vaiven.prompts.base import BuiltPrompt, Content
from vaiven.prompts.budget import (
    MIN_EXCERPT_TOKENS,
    count_min_tokens,
    format_transcript,
)
from vaiven.prompts.history import History, HistoryTurn
from vaiven.retrieval.passages import estimate_tokens

_MAX_LISTED_NAMES = 10
_MIN_SAMPLED_TOKENS = 16_000
"""A shortened file with this many tokens of the context may be sent as a cacheable sample."""
_MIN_MATCH_FRACTION = 16
_SHORTENED_NOTE = (
    "[Shortened to fit: only passages that match the question and a sample are shown.]"
)
_HISTORY_SHORTENED = Notice(
    "history_shortened", "The conversation is long: the model got only excerpts of its start."
)


@dataclass
class Excerpter:
    file_processor: FileProcessor
    history: History
    caller: str
    prompt: BuiltPrompt
    excerpts: list[VolatileText] = field(default_factory=list)
    """The query-dependent text, for the latest user message."""

    def select_text_files(self, files: list[ExtractedFile], budget: int) -> list[ExtractedFile]:
        """Select the files that fit `budget`: new ones, those in the question, then the rest."""
        question = self.history.current.question.casefold()
        included_files: list[ExtractedFile] = []
        omitted_files = []

        def get_priority(file: ExtractedFile) -> tuple[bool, bool, bool]:
            is_named = (file.name.rpartition(".")[0] or file.name).casefold() in question
            return not self.history.is_new_file(file.id), not is_named, file.id is not None

        available_tokens = budget // 2
        for file in sorted(files, key=get_priority):
            available_tokens -= count_min_tokens(file)
            if available_tokens >= 0 or not included_files:
                included_files.append(file)
            else:
                omitted_files.append(file)
        if omitted_files:
            self.prompt.instructions.append(
                f"{len(omitted_files)} more files do not fit in your context. You have not been "
                "given "
                "their content. If one is needed, ask the user to name it."
            )
        if names := [file.name for file in omitted_files if file.id]:
            overflow_suffix = f" and {len(names) - _MAX_LISTED_NAMES} more" * (
                len(names) > _MAX_LISTED_NAMES
            )
            cause = (
                "The model's context has no room for "
                f"{', '.join(names[:_MAX_LISTED_NAMES])}{overflow_suffix}."
            )
            self.prompt.notices.append(Notice("file_not_sent", f"{cause} Name a file to use it."))
        return included_files

    async def format_file_text(
        self, file: ExtractedFile, allocated_tokens: int, sample_step: int, notify_user: bool
    ) -> str:
        """Return the query-independent text of `file`, and append the rest to `excerpts`."""
        notices = self.prompt.notices if notify_user else []
        if self.history.is_new_file(file.id) or file.source is None:
            reported_notices = {
                notice
                for turn in self.history.turns
                for m in turn.user_messages
                for notice in m.notices
            }
            notices += [notice for notice in file.notices if notice not in reported_notices]
        if file.source is None:
            return format_attachment(file, "")
        if (tokens := MIN_EXCERPT_TOKENS + allocated_tokens) >= file.tokens:
            return format_attachment(file, await asyncio.to_thread(jobs.load_text, file.source))
        self.prompt.shortened_files.append(file)
        extent = f" ({file.extent})" if file.extent else ""
        explanation = "the model got the passages that match the question and a sample of the rest"
        notices.append(
            Notice("file_shortened", f"{file.name}{extent} was shortened to fit: {explanation}.")
        )
        # Rounded down, so that the sample stays the same while the history grows.
        sample_tokens = (tokens - tokens // _MIN_MATCH_FRACTION) // sample_step * sample_step
        split = None
        if tokens >= _MIN_SAMPLED_TOKENS and sample_tokens:
            budgets = sample_tokens - count_min_tokens(file), tokens - sample_tokens
            split = await self.file_processor.run_short_job(
                jobs.split_excerpt, file.source, self._build_query(), *budgets
            )
        if split is None:  # The matching passages matter more than the cached prefix.
            excerpt = await self._shorten_source(file.source, tokens)
            self.excerpts.append(VolatileText(format_attachment(file, excerpt, is_shortened=True)))
            return ""
        sample, matches = split
        if matches:
            self.excerpts.append(VolatileText(format_attachment(file, matches, is_shortened=True)))
        return format_attachment(file, sample, is_shortened=True)

    async def split_history(
        self, turn_token_counts: list[int], tokens: int
    ) -> tuple[list[HistoryTurn], Content]:
        """Return the turns to send verbatim, and a note that replaces the earlier ones."""
        earlier = self.history.earlier
        if sum(turn_token_counts) <= tokens and self.history.is_complete:
            return earlier, []
        self.prompt.notices.append(_HISTORY_SHORTENED)
        if sum(turn_token_counts) <= tokens:
            return earlier, ["[The start of this conversation is not shown.]"]
        cut_index, used_tokens = len(earlier), 0
        for turn_tokens in turn_token_counts:
            if used_tokens + turn_tokens > tokens * 2 // 3:
                break
            cut_index, used_tokens = cut_index - 1, used_tokens + turn_tokens
        # The cut moves by several turns at once, because each move invalidates the cached prefix.
        stride = 1 << max((len(earlier) - cut_index).bit_length() - 2, 0)
        cut_index = min(cut_index + -cut_index % stride, len(earlier))
        earlier_transcript = "\n\n".join(
            format_transcript(turn, self.caller) for turn in earlier[:cut_index]
        )
        excerpt = await self.build_excerpt(earlier_transcript, tokens - used_tokens)
        tagged = f"<earlier_conversation>\n{excerpt}\n</earlier_conversation>"
        self.excerpts.insert(0, VolatileText(tagged))
        return earlier[cut_index:], []

    async def build_excerpt(self, text: str, tokens: int) -> str:
        available_tokens = tokens - estimate_tokens(_SHORTENED_NOTE)
        excerpt = await self._shorten_source(text, max(available_tokens, MIN_EXCERPT_TOKENS))
        return f"{_SHORTENED_NOTE}\n{excerpt}"

    async def _shorten_source(self, source: jobs.TextSource, tokens: int) -> str:
        query = self._build_query()
        return await self.file_processor.run_short_job(jobs.shorten_text, source, query, tokens)

    def _build_query(self) -> str:
        # A follow-up such as "and the second one?" matches nothing without the question before.
        questions = [turn.question for turn in (*self.history.earlier[-1:], self.history.current)]
        question = questions[-1] if len(questions[-1]) > 60 else "\n".join(questions)
        if len(question) > 2000:
            question = f"{question[:1000]}\n{question[-1000:]}"
        return question
