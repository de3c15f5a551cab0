"""Questions for a person. Each is a job with no workflow, which an answer or its deadline ends."""

from datetime import datetime, timedelta

from ...protocol import limits
from ...protocol.controls import Answer
from ...protocol.effects import AskPerson, Stored
from ...protocol.events import QuestionAsked, QuestionEnded
from ...protocol.jobs import JobReport
from ...protocol.prompts import Prompt
from ...protocol.status import Question
from ...protocol.wire import clip, json_size
from . import jobs, relay
from .chat import ChatState


def ask(chat: ChatState, effect: AskPerson, now: datetime, asked_by: str | None = None) -> None:
    deadline = None if effect.timeout is None else now + timedelta(seconds=effect.timeout)
    job = jobs.add(chat, effect.job, "")
    job.question = Question(
        id=effect.job.id,
        question=effect.question,
        options=effect.options,
        deadline=deadline,
        asked_by=asked_by,
        quiet=effect.quiet,
    )
    chat.outbox.emit(QuestionAsked(question=job.question))


def take_answer(chat: ChatState, answer: Answer, *, may_wait: bool = True) -> None:
    job = chat.jobs.running.get(answer.id)
    if job is not None and job.question is not None:
        live = chat.jobs.live.get(answer.id)
        if live and json_size(answer.content) > limits.QUESTION_BYTES:
            raise ValueError(f"this question takes an answer of at most {limits.QUESTION_BYTES} bytes")
        job.question, prompt = None, answer.as_prompt()
        preview = clip(answer.content, limits.PREVIEW_CHARS)
        relay.announce(
            chat,
            QuestionEnded(
                id=answer.id,
                outcome="answered",
                answer=preview,
                by=answer.by,
                by_name=answer.by_name,
                digest=answer.digest,
            ),
        )
        if live:
            live.answer = answer
            jobs.end(chat, JobReport(id=answer.id, outcome="completed", preview="A person answered."))
        elif json_size(answer.content) > limits.INLINE_BYTES:
            job.long_answer = prompt
        else:
            answer_stored(chat, answer.id, prompt)
    elif relay.pass_down(chat, answer):
        return
    elif may_wait and (chat.turn or chat.hooks.batch):
        # As with an early decision, the result that asks the question may be later in this workflow task.
        chat.jobs.early_answers.append(answer)
    else:
        raise ValueError(f'no question "{answer.id}" awaits an answer; status lists those that do')


def answer_stored(chat: ChatState, id: str, answer: Stored | Prompt) -> None:
    if id in chat.jobs.running:
        jobs.end(chat, JobReport(id=id, outcome="completed", preview="A person answered."), answer=answer)


def answer_lost(chat: ChatState, id: str, why: str, now: datetime) -> None:
    chat.reject("answer", why, now)
    if id in chat.jobs.running:
        preview = "A person answered, but the answer could not be stored. Ask again."
        jobs.end(chat, JobReport(id=id, outcome="failed", preview=preview))


def let_time_pass(chat: ChatState, now: datetime) -> None:
    early, chat.jobs.early_answers = chat.jobs.early_answers, []
    for answer in early:
        try:
            take_answer(chat, answer, may_wait=chat.may_be_early(now))
        except ValueError as error:
            chat.reject("answer", str(error), now)
    for job in list(chat.jobs.running.values()):
        if job.question and job.question.deadline and job.question.deadline <= now:
            job.question = None
            relay.announce(chat, QuestionEnded(id=job.job.id, outcome="expired"))
            preview = "Nobody answered before the deadline."
            jobs.end(chat, JobReport(id=job.job.id, outcome="failed", preview=preview))
