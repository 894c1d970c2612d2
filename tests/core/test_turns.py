"""The turn state machine in isolation, with timestamps passed as numbers."""

from collections import Counter
from itertools import pairwise

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vaiven.core.errors import Refused, StaleAttemptError
from vaiven.core.turns import (
    MAX_BATCHED_MESSAGES,
    AttemptFinished,
    Batch,
    CallEnded,
    CallStarted,
    ConversationState,
    CrashDetected,
    EndReply,
    EndSpeech,
    MarkCallsUnknown,
    MergePolicy,
    MessagePreprocessed,
    MessageReceived,
    RetryRequested,
    SpeechFinished,
    StartReply,
    StopRequested,
    TurnEdited,
    apply_event,
)

SINGLE_TURN = MergePolicy("single_turn")


class TurnDriver:
    def __init__(self, merge_policy=None):
        self.state, self.merge_policy, self.count = (
            ConversationState(),
            merge_policy or MergePolicy(),
            0,
        )

    def apply_event(self, event, timestamp=0):
        self.state, actions = apply_event(self.state, event, timestamp)
        return actions

    def send(self, timestamp=0, **options):
        self.count += 1
        return self.apply_event(
            MessageReceived(f"m{self.count}", self.merge_policy, **options), timestamp
        )

    def send_at_times(self, *times):
        return [(self.send(timestamp), self.state.opened)[1] for timestamp in times]


def test_the_model_starts_with_no_debounce():
    assert TurnDriver().send() == [StartReply(1, 1)]


def test_a_gap_of_4_9_seconds_merges():
    driver = TurnDriver()
    driver.send(0)
    assert driver.send(4.9) == [EndReply(1, 1, "superseded"), StartReply(1, 2)]


def test_a_gap_of_5_1_seconds_waits_for_its_own_turn():
    driver = TurnDriver()
    driver.send(0)
    assert driver.send(5.1) == []
    assert driver.apply_event(AttemptFinished(1, 1, "completed")) == [
        EndReply(1, 1, "completed"),
        StartReply(2, 1),
    ]


def test_the_window_slides_and_the_sixth_message_opens_a_turn():
    assert TurnDriver().send_at_times(0, 4, 8, 12, 16, 17, 18) == [1, 1, 1, 1, 1, 2, 2]


def test_a_message_does_not_join_a_turn_that_has_ended():
    driver = TurnDriver()
    driver.send(0)
    driver.apply_event(AttemptFinished(1, 1, "completed"))
    assert driver.send(1) == [StartReply(2, 1)]


def test_slow_preprocessing_keeps_message_order_and_delays_the_model():
    driver = TurnDriver()
    assert driver.send(0, ready=False) == []
    assert driver.send(1) == []
    assert driver.apply_event(MessagePreprocessed("m1"), timestamp=600) == [StartReply(1, 1)]


def test_single_turn_refuses_unless_the_sender_cannot_be_stopped():
    driver = TurnDriver(SINGLE_TURN)
    driver.send()
    with pytest.raises(Refused, match="Wait for the reply"):
        driver.send()
    driver.send(can_queue=True)
    assert driver.state.opened == 2


def test_a_bare_photo_holds_the_reply_until_words_follow():
    driver = TurnDriver()
    driver.send(10, expects_more=True)
    assert driver.state.running.hold_until == 15
    driver.send(12)
    assert driver.state.running.hold_until == 0


def test_a_merge_waits_for_a_running_call_and_drops_one_not_started():
    driver = TurnDriver()
    driver.send()
    driver.apply_event(CallStarted(1, 1, "charge"))
    assert driver.send(1) == [EndReply(1, 1, "superseded")]
    with pytest.raises(StaleAttemptError):
        driver.apply_event(CallStarted(1, 1, "ship"))
    assert driver.apply_event(CallEnded("charge")) == [StartReply(1, 2)]


def test_a_crash_loses_calls_and_the_third_fails_the_turn():
    driver = TurnDriver()
    driver.send()
    driver.apply_event(CallStarted(1, 1, "charge"))
    assert driver.apply_event(CrashDetected()) == [
        MarkCallsUnknown(("charge",)),
        EndReply(1, 1, "superseded"),
        StartReply(1, 2),
    ]
    driver.apply_event(CrashDetected())
    assert driver.apply_event(CrashDetected()) == [EndReply(1, 3, "failed")]
    assert driver.apply_event(RetryRequested()) == [StartReply(1, 4)]


def test_speech_outlasts_its_turn_and_a_crash_ends_it():
    driver = TurnDriver()
    driver.send()
    driver.apply_event(AttemptFinished(1, 1, "completed", speaking=True))
    assert not driver.state.is_idle
    assert driver.send(1) == [StartReply(2, 1)]
    assert driver.apply_event(CrashDetected())[0] == EndSpeech(1, 1)
    with pytest.raises(StaleAttemptError):
        driver.apply_event(SpeechFinished(1, 1))


def test_a_pinned_turn_is_neither_joined_nor_run_again():
    driver = TurnDriver()
    driver.send()
    driver.apply_event(CallStarted(1, 1, "agent", pins_turn=True))
    assert driver.send(1) == []
    assert driver.apply_event(CrashDetected())[1:] == [EndReply(1, 1, "failed"), StartReply(2, 1)]


def test_only_the_newest_turn_can_be_retried():
    driver = TurnDriver()
    driver.send()
    driver.apply_event(AttemptFinished(1, 1, "failed"))
    driver.send(1)
    with pytest.raises(Refused, match="newest turn"):
        driver.apply_event(RetryRequested())


def test_an_edit_supersedes_only_its_own_running_turn():
    driver = TurnDriver()
    driver.send_at_times(0, 60)
    assert driver.apply_event(TurnEdited(2), timestamp=70) == []
    assert driver.apply_event(TurnEdited(1), timestamp=70) == [
        EndReply(1, 1, "superseded"),
        StartReply(1, 2),
    ]
    driver.apply_event(AttemptFinished(1, 2, "completed"))
    with pytest.raises(Refused, match="has been answered"):
        driver.apply_event(TurnEdited(1))
    driver.apply_event(CallStarted(2, 1, "agent", pins_turn=True))
    with pytest.raises(Refused, match="cannot repeat"):
        driver.apply_event(TurnEdited(2))


def test_a_batch_counts_as_one_message_until_its_last():
    driver = TurnDriver(MergePolicy(merge_messages=1))
    for is_last in (False, False, True):
        driver.send(batch=Batch("paste", is_last))
    assert driver.state.opened == 1
    driver.send(batch=Batch("paste"))
    assert driver.state.opened == 2


def test_an_endless_batch_does_not_fill_one_turn():
    driver = TurnDriver(MergePolicy(merge_messages=1))
    for _ in range(MAX_BATCHED_MESSAGES + 2):
        driver.send(batch=Batch("album"))
    assert driver.state.opened == 2


def test_state_stored_by_0_1_0_decodes():
    driver = TurnDriver()
    stored = (
        '{"opened":1,"turns":[{"number":1,"size":1,"last_arrival":0,"attempt":1,"running":true}]}'
    )
    driver.state = msgspec.json.decode(stored, type=ConversationState)
    assert driver.send(1, batch=Batch("album"))[0] == EndReply(1, 1, "superseded")
    assert driver.state.running.size == 2


class EngineSimulator(TurnDriver):
    """Simulates the engine: tracks the state that it would store and validates each action."""

    def __init__(self, merge_policy):
        super().__init__(merge_policy)
        self.now = 0
        self.accepted = []
        self.unread, self.calls, self.speaking = set(), set(), set()
        self.attempt_inputs, self.outcomes = {}, {}
        self.edit_counts = Counter()
        self.batched_messages, self.open_batch = set(), None

    def get_turn_messages(self, turn):
        return [message for message, message_turn, _ in self.accepted if message_turn == turn]

    def get_input(self, turn):
        return self.get_turn_messages(turn), self.edit_counts[turn]

    def apply_and_validate(self, event):
        try:
            actions = self.apply_event(event, self.now)
        except Refused, StaleAttemptError:
            return
        match event:
            case TurnEdited(turn):
                self.edit_counts[turn] += 1
            case MessageReceived(message, ready=ready, batch=batch):
                if batch and self.open_batch == (self.state.opened, batch.id):
                    self.batched_messages.add(message)
                self.open_batch = batch and not batch.is_last and (self.state.opened, batch.id)
                self.accepted.append((message, self.state.opened, self.now))
                self.unread |= set() if ready else {message}
            case MessagePreprocessed(message):
                self.unread.remove(message)
            case CallStarted(turn, attempt, call):
                assert (turn, attempt) in self.attempt_inputs.keys() - self.outcomes.keys()
                self.calls.add(call)
            case CallEnded(call):
                self.calls.remove(call)
            case AttemptFinished(turn, attempt, speaking=True):
                self.speaking.add((turn, attempt))
        for action in actions:
            self.validate_action(action)
        if (running := self.state.running) and StartReply(
            running.number, running.attempt
        ) in actions:
            assert not self.calls
            assert not self.unread & set(self.get_turn_messages(running.number))

    def validate_action(self, action):
        match action:
            case StartReply(turn, attempt):
                assert (turn, attempt) not in self.attempt_inputs
                assert self.attempt_inputs.keys() == self.outcomes.keys(), "one reply at a time"
                assert turn >= max((t for t, _ in self.attempt_inputs), default=0), (
                    "turns run in order"
                )
                self.attempt_inputs[turn, attempt] = self.get_input(turn)
            case EndReply(turn, attempt, outcome):
                assert (turn, attempt) in self.attempt_inputs.keys() - self.outcomes.keys(), (
                    "it ends once"
                )
                self.outcomes[turn, attempt] = outcome
                if outcome != "superseded":
                    assert self.attempt_inputs[turn, attempt] == self.get_input(turn), (
                        "a stale draft"
                    )
            case EndSpeech(turn, attempt):
                self.speaking.remove((turn, attempt))
            case MarkCallsUnknown(calls):
                self.calls -= set(calls)

    def run_operation(self, operation, index, gap_seconds):
        self.now += gap_seconds
        self.count += 1
        # Most events come from the running attempt, and some from superseded ones.
        attempt = (
            sorted(self.attempt_inputs)[-1 - index % len(self.attempt_inputs)]
            if self.attempt_inputs
            else (1, 1)
        )
        self.apply_and_validate(
            {
                "text": MessageReceived(f"m{self.count}", self.merge_policy),
                "app": MessageReceived(f"m{self.count}", self.merge_policy, can_queue=True),
                "file": MessageReceived(f"m{self.count}", self.merge_policy, ready=False),
                "piece": MessageReceived(
                    f"m{self.count}", self.merge_policy, batch=Batch("a", index == 2)
                ),
                "edit": TurnEdited(self.state.opened - index),
                "read": MessagePreprocessed(min(self.unread, default="none")),
                "call": CallStarted(*attempt, f"c{self.count}"),
                "result": CallEnded(min(self.calls, default="none")),
                "finish": AttemptFinished(*attempt, "completed", speaking=gap_seconds > 0),
                "spoke": SpeechFinished(*min(self.speaking, default=attempt)),
                "fail": AttemptFinished(*attempt, "failed"),
                "stop": StopRequested(),
                "retry": RetryRequested(),
                "restart": CrashDetected(),
            }[operation]
        )


OPERATIONS = [
    *("piece", "piece", "piece", "edit", "edit"),
    *("text", "text", "text", "app", "file", "read", "call", "result"),
    *("finish", "spoke", "fail", "stop", "retry", "restart"),
]
OPERATION_SEQUENCES = st.lists(
    st.tuples(
        st.sampled_from(OPERATIONS),
        st.sampled_from([0, 0, 0, 1, 2]),
        st.sampled_from([0, 0, 1, 4.9, 5.1]),
    ),
    min_size=20,
    max_size=120,
)


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.sampled_from([MergePolicy(), MergePolicy(), SINGLE_TURN]), OPERATION_SEQUENCES)
def test_whatever_happens_every_message_is_answered_once_and_in_order(merge_policy, operations):
    simulator = EngineSimulator(merge_policy)
    for operation in operations:
        simulator.run_operation(*operation)
    for _ in range(len(operations)):
        for operation in ("read", "result", "finish", "spoke"):
            simulator.run_operation(operation, 0, 0)

    assert simulator.state.is_idle and not simulator.speaking
    assert simulator.attempt_inputs.keys() == simulator.outcomes.keys()
    numbers = [turn for _, turn, _ in simulator.accepted]
    assert numbers == sorted(numbers)
    for turn in set(numbers):
        times = [
            timestamp for _, message_turn, timestamp in simulator.accepted if message_turn == turn
        ]
        send_count = len(set(simulator.get_turn_messages(turn)) - simulator.batched_messages)
        assert merge_policy.mode == "interruptible" or len(times) == 1
        assert send_count <= (5 if merge_policy.mode == "interruptible" else 1)
        assert all(later - earlier <= 5 for earlier, later in pairwise(times))
        *before, last = [
            outcome for (t, _), outcome in sorted(simulator.outcomes.items()) if t == turn
        ]
        assert last != "superseded"
        assert set(before) <= {"superseded", "failed"}  # A failed reply may be retried.
