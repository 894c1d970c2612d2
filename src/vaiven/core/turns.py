"""Turn-taking as a pure state machine: `apply_event(state, event, now) -> (state, actions)`.

A turn is one or more user messages and the reply to them. Open turns are queued, and only the first
can run. Each run of a turn is an attempt, with exactly one outcome. A posted message, which answers
nothing, takes a turn number and is never open.

An attempt starts once its messages are preprocessed and no tool call is running: there is no
debounce. A merged message or an edit supersedes the attempt, and a new one starts. Each event from
an attempt carries its number, so one from a superseded attempt raises `StaleAttemptError`. That
check also fences off a stalled server whose work another server has taken over.
"""

from dataclasses import dataclass
from typing import Literal, assert_never

from msgspec import Struct
from msgspec.structs import replace

from vaiven.core.channels import Batch, Destination
from vaiven.core.errors import Refused, StaleAttemptError

MAX_WAITING_MESSAGES = 20
MAX_BATCHED_MESSAGES = 100
"""Per turn. Beyond it, the messages of a batch count toward `merge_messages` like any other."""
MAX_CRASHES = 3

Outcome = Literal["completed", "superseded", "stopped", "failed"]


class TurnState(Struct, frozen=True, omit_defaults=True):
    number: int
    size: int
    last_arrival: float
    hold_until: float = 0
    """More messages are expected, so the reply must not complete before this time."""
    attempt: int = 0
    running: bool = False
    pinned: bool = False
    """The agent started work that can be neither cancelled nor repeated."""
    crashes: int = 0
    batch_id: str | None = None
    """A message of this batch continues the previous one, and does not add to `size`."""
    batched_count: int = 0
    destination: Destination | None = None
    """Where the outbox sends the reply. The turn's first message that has one sets it."""


class ConversationState(Struct, frozen=True, omit_defaults=True):
    opened: int = 0
    turns: tuple[TurnState, ...] = ()
    unread: tuple[tuple[str, int], ...] = ()
    """The (message id, turn) pairs whose files or recordings are still being preprocessed."""
    calls: tuple[str, ...] = ()
    failed: TurnState | None = None
    """The newest turn, while it can be retried."""
    speaking: tuple[tuple[int, int], ...] = ()
    """The turn and attempt of each completed reply whose speech is still being synthesized."""

    @property
    def running(self) -> TurnState | None:
        return self.turns[0] if self.turns and self.turns[0].running else None

    @property
    def is_idle(self) -> bool:
        return not (self.turns or self.unread or self.calls or self.speaking)

    def is_open(self, turn: int) -> bool:
        return any(turn_state.number == turn for turn_state in self.turns)


@dataclass(frozen=True, slots=True)
class MergePolicy:
    mode: Literal["interruptible", "single_turn"] = "interruptible"
    merge_seconds: float = 5
    merge_messages: int = 5


@dataclass(frozen=True, slots=True)
class MessageReceived:
    message_id: str
    merge_policy: MergePolicy
    ready: bool = True
    can_queue: bool = False
    """True for a messaging app, which cannot prevent the user from sending."""
    expects_more: bool = False
    batch: Batch | None = None
    destination: Destination | None = None


@dataclass(frozen=True, slots=True)
class TurnEdited:
    """The text of one of the turn's messages was replaced."""

    turn: int


@dataclass(frozen=True, slots=True)
class MessagePreprocessed:
    message_id: str


@dataclass(frozen=True, slots=True)
class CallStarted:
    turn: int
    attempt: int
    call: str
    parent_call: str | None = None
    """The running parent call, such as a workflow, which outlives a merge."""
    pins_turn: bool = False


@dataclass(frozen=True, slots=True)
class CallEnded:
    call: str


@dataclass(frozen=True, slots=True)
class AttemptFinished:
    turn: int
    attempt: int
    outcome: Literal["completed", "failed"]
    speaking: bool = False


@dataclass(frozen=True, slots=True)
class DraftRetracted:
    """The attempt retracts its own draft, and the next attempt starts."""

    turn: int
    attempt: int


@dataclass(frozen=True, slots=True)
class SpeechFinished:
    turn: int
    attempt: int


class PostRequested: ...


class StopRequested: ...


class RetryRequested: ...


class CrashDetected:
    """The server that ran this conversation crashed or lost its lease."""


TurnEvent = (
    MessageReceived
    | TurnEdited
    | MessagePreprocessed
    | CallStarted
    | CallEnded
    | AttemptFinished
    | DraftRetracted
    | SpeechFinished
    | PostRequested
    | StopRequested
    | RetryRequested
    | CrashDetected
)


@dataclass(frozen=True, slots=True)
class StartReply:
    turn: int
    attempt: int


@dataclass(frozen=True, slots=True)
class EndReply:
    turn: int
    attempt: int
    outcome: Outcome
    retracted: bool = False
    destination: Destination | None = None


@dataclass(frozen=True, slots=True)
class EndSpeech:
    turn: int
    attempt: int


@dataclass(frozen=True, slots=True)
class MarkCallsUnknown:
    """The outcome of these calls is unknown. They are never run again."""

    calls: tuple[str, ...]


type Action = StartReply | EndReply | EndSpeech | MarkCallsUnknown
type Transition = tuple[ConversationState, list[Action]]


def apply_event(state: ConversationState, event: TurnEvent, now: float) -> Transition:
    """Return the next state and actions. A `MessageReceived` belongs to turn `state.opened`."""
    state, actions = _dispatch_event(state, event, now)
    if _can_start(state):
        state, start_actions = _start_attempt(state)
        actions += start_actions
    return state, actions


def require_running(state: ConversationState, turn: int, attempt: int) -> None:
    running = state.running
    if running is None or (running.number, running.attempt) != (turn, attempt):
        raise StaleAttemptError


def _dispatch_event(state: ConversationState, event: TurnEvent, now: float) -> Transition:
    match event:
        case MessageReceived():
            return _admit_message(state, event, now)
        case TurnEdited(turn):
            return _edit_turn(state, turn)
        case MessagePreprocessed(message_id):
            if message_id not in dict(state.unread):
                raise StaleAttemptError
            return replace(
                state, unread=tuple(entry for entry in state.unread if entry[0] != message_id)
            ), []
        case CallStarted():
            return _start_call(state, event), []
        case CallEnded(call):
            if call not in state.calls:
                raise StaleAttemptError
            return replace(
                state, calls=tuple(call_id for call_id in state.calls if call_id != call)
            ), []
        case AttemptFinished(turn, attempt, outcome, speaking):
            require_running(state, turn, attempt)
            if speaking:
                state = replace(state, speaking=(*state.speaking, (turn, attempt)))
            return _end_turn(state, outcome)
        case DraftRetracted(turn, attempt):
            require_running(state, turn, attempt)
            return _supersede_attempt(state, retracted=True)
        case SpeechFinished(turn, attempt):
            if (turn, attempt) not in state.speaking:
                raise StaleAttemptError
            remaining = tuple(
                speaking_reply
                for speaking_reply in state.speaking
                if speaking_reply != (turn, attempt)
            )
            return replace(state, speaking=remaining), [EndSpeech(turn, attempt)]
        case PostRequested():
            return replace(state, opened=state.opened + 1, failed=None), []
        case StopRequested():
            return _end_turn(state, "stopped") if state.turns else (state, [])
        case RetryRequested():
            return _retry_turn(state), []
        case CrashDetected():
            return _recover_from_crash(state)
        case _:
            assert_never(event)


def _admit_message(state: ConversationState, event: MessageReceived, now: float) -> Transition:
    merge_policy = event.merge_policy
    if merge_policy.mode == "single_turn" and state.turns and not event.can_queue:
        raise Refused("reply_in_progress", "Wait for the reply before you send another message.")
    is_batched = bool(state.turns) and _continues_batch(state.turns[-1], event.batch)
    merges = state.is_open(state.opened) and _can_merge(
        state.turns[-1], merge_policy, now, is_batched
    )
    is_queued = len(state.turns) > (1 if merges else 0)
    grows_queue = is_queued and not (merges and is_batched)
    if grows_queue and sum(turn.size for turn in state.turns[1:]) >= MAX_WAITING_MESSAGES:
        error_message = f"{MAX_WAITING_MESSAGES} messages are already waiting for a reply."
        raise Refused("too_many_waiting", error_message, retry_after=1)

    should_hold = event.expects_more and merge_policy.mode == "interruptible"
    hold_until = now + merge_policy.merge_seconds if should_hold else 0
    actions: list[Action] = []
    if merges:
        if not is_queued:
            state, actions = _supersede_attempt(state)
        *earlier_turns, last_turn = state.turns
        if is_batched:
            last_turn = replace(last_turn, batched_count=last_turn.batched_count + 1)
        else:
            last_turn = replace(last_turn, size=last_turn.size + 1)
        last_turn = replace(last_turn, last_arrival=now, hold_until=hold_until)
    else:
        earlier_turns, last_turn = (
            list(state.turns),
            TurnState(state.opened + 1, 1, now, hold_until),
        )
    unread = state.unread if event.ready else (*state.unread, (event.message_id, last_turn.number))
    batch_id = event.batch.id if event.batch and not event.batch.is_last else None
    destination = last_turn.destination or event.destination
    turns = (*earlier_turns, replace(last_turn, batch_id=batch_id, destination=destination))
    return replace(state, opened=last_turn.number, turns=turns, unread=unread, failed=None), actions


def _continues_batch(turn: TurnState, batch: Batch | None) -> bool:
    return bool(batch and batch.id == turn.batch_id and turn.batched_count < MAX_BATCHED_MESSAGES)


def _can_merge(turn: TurnState, merge_policy: MergePolicy, now: float, is_batched: bool) -> bool:
    return (
        merge_policy.mode == "interruptible"
        and not turn.pinned
        and now - turn.last_arrival <= merge_policy.merge_seconds
        and (is_batched or turn.size < merge_policy.merge_messages)
    )


def _edit_turn(state: ConversationState, number: int) -> Transition:
    if not state.is_open(number):
        raise Refused("turn_ended", "This message has been answered, so it cannot be edited.")
    if number != state.turns[0].number:
        return state, []
    if state.turns[0].pinned:
        raise Refused("retry_unsafe", "This agent cannot repeat a turn. Send a new message.")
    return _supersede_attempt(state)


def _start_call(state: ConversationState, event: CallStarted) -> ConversationState:
    if event.parent_call is None:
        require_running(state, event.turn, event.attempt)
    elif event.parent_call not in state.calls:
        raise StaleAttemptError
    if event.pins_turn:
        state = _replace_first_turn(state, replace(state.turns[0], pinned=True))
    return replace(state, calls=(*state.calls, event.call))


def _retry_turn(state: ConversationState) -> ConversationState:
    if state.failed is None:
        raise Refused("nothing_to_retry", "Only the newest turn can be retried, if it failed.")
    if state.failed.pinned:
        raise Refused("retry_unsafe", "This agent cannot repeat a turn. Send a new message.")
    return replace(state, turns=(replace(state.failed, running=False, crashes=0),), failed=None)


def _recover_from_crash(state: ConversationState) -> Transition:
    recovery_actions: list[Action] = [MarkCallsUnknown(state.calls)] if state.calls else []
    recovery_actions += [EndSpeech(*reply) for reply in state.speaking]
    state = replace(state, calls=(), speaking=())
    if not state.turns:
        return state, recovery_actions
    first_turn = replace(state.turns[0], crashes=state.turns[0].crashes + 1)
    state = _replace_first_turn(state, first_turn)
    should_fail = first_turn.pinned or first_turn.crashes >= MAX_CRASHES
    state, end_actions = _end_turn(state, "failed") if should_fail else _supersede_attempt(state)
    return state, recovery_actions + end_actions


def _can_start(state: ConversationState) -> bool:
    if not state.turns or state.running or state.calls:
        return False
    return all(turn != state.turns[0].number for _, turn in state.unread)


def _start_attempt(state: ConversationState) -> Transition:
    first_turn = replace(state.turns[0], attempt=state.turns[0].attempt + 1, running=True)
    return _replace_first_turn(state, first_turn), [
        StartReply(first_turn.number, first_turn.attempt)
    ]


def _supersede_attempt(state: ConversationState, retracted: bool = False) -> Transition:
    if (running := state.running) is None:
        return state, []
    end_action = EndReply(running.number, running.attempt, "superseded", retracted)
    return _replace_first_turn(state, replace(running, running=False)), [end_action]


def _end_turn(state: ConversationState, outcome: Outcome) -> Transition:
    # A turn that ends between attempts still gets a final reply, so that clients see it end.
    state, actions = (state, []) if state.running else _start_attempt(state)
    first_turn, *queued_turns = state.turns
    failed = first_turn if outcome == "failed" and first_turn.number == state.opened else None
    state = replace(state, turns=tuple(queued_turns), failed=failed)
    end_action = EndReply(
        first_turn.number, first_turn.attempt, outcome, destination=first_turn.destination
    )
    return state, [*actions, end_action]


def _replace_first_turn(state: ConversationState, first_turn: TurnState) -> ConversationState:
    return replace(state, turns=(first_turn, *state.turns[1:]))
