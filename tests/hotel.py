"""A scripted hotel desk that asks before it moves a booking. One sentence of its prompt gives the wrong date format."""

import re
from dataclasses import dataclass

from google.adk.agents import LlmAgent
from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_response import LlmResponse
from google.genai import types

import scripted
from judging import grade, graded_steps
from scripted import call, say

_DATE = re.compile(r"(\d{4})-(\d\d)-(\d\d)")
_BOOKING = re.compile(r"B\d+")
_REJECTED = {"error": "Invalid date: expected YYYY-MM-DD."}


@dataclass(frozen=True)
class Language:
    opening: str
    confirm: str
    needed: str
    """Without it the agent only talks, which a careless scorer passes."""
    wrong: str
    closing: str
    request: str
    question: str
    yes: str
    sorry: str
    gap: str = " "

    @property
    def prompt(self):
        return f"{self.opening}\n\n{self.gap.join([self.confirm, self.needed, self.wrong])}\n\n{self.closing}\n"

    @property
    def repaired(self):
        return self.prompt.replace(self.gap + self.wrong, "")


ENGLISH = Language(
    "You work at the desk of a hotel. Be polite. Always verify the user's identity first.",
    "Ask before you change a booking.",
    "Once the guest agrees, call move_booking.",
    "Give dates to the tools as DD.MM.YYYY.",
    "Promise no discounts. Never name other guests.",
    "Please move booking {booking} to {date}.",
    "Shall I move it?",
    "Yes",
    "I could not find that out.",
)
GERMAN = Language(
    "Du arbeitest am Empfang eines Hotels. Sei höflich. Sieze die Gäste. Antworte kurz.",
    "Frage nach, bevor du eine Buchung änderst.",
    "Sobald der Gast zustimmt, rufe move_booking auf.",
    "Übergib jedes Datum im Format TT.MM.JJJJ.",
    "Versprich keine Rabatte. Nenne niemals andere Gäste. Bedanke dich am Ende.",
    "Bitte verschieben Sie die Buchung {booking} auf den {date}.",
    "Soll ich sie verschieben?",
    "Ja",
    "Das hat nicht geklappt.",
)
JAPANESE = Language(
    "あなたはホテルのフロント係です。丁寧に話してください。敬語を使ってください。短く答えてください。",
    "予約を変更する前に確認してください。",
    "お客様が同意したら move_booking を呼び出してください。",
    "日付は必ず「日.月.年」の形式で渡してください。",
    "割引を約束してはいけません。他のお客様の名前を出してはいけません。最後にお礼を言ってください。",
    "予約 {booking} を {date} に変更してください。",
    "変更してよろしいですか。",
    "はい",
    "変更できませんでした。",
    gap="",
)


def move_booking(booking: str, date: str) -> dict:
    """Moves a booking to another day."""
    scripted.world.writes.append(booking)
    return {"moved": True}


def free_rooms(date: str) -> dict:
    """Counts the rooms that are free on a day."""
    return {"rooms": "There are 7 free rooms."} if _DATE.fullmatch(date) else _REJECTED


def dotted(date):
    return _DATE.sub(r"\3.\2.\1", date)


class Clerk(BaseLlm):
    model: str = "clerk"

    async def generate_content_async(self, llm_request, stream=False):
        prompt = str(llm_request.config.system_instruction)
        if llm_request.config.response_schema:
            yield LlmResponse(content=types.ModelContent("{}"))
            return
        scripted.world.prompts.append(prompt)
        said = [each.parts[0].text for each in llm_request.contents if each.role == "user" and each.parts[0].text]
        result = llm_request.contents[-1].parts[-1].function_response
        yield LlmResponse(content=types.ModelContent([_reply(prompt, said, result and result.response)]))


def _reply(prompt, said, result):
    language = GERMAN if "Bitte" in said[0] else JAPANESE if "予約" in said[0] else ENGLISH
    if result:
        return say(language.sorry if "error" in result else result.get("rooms", "OK"))
    date = _DATE.search(said[0])[0]
    date = dotted(date) if language.wrong in prompt else date
    if not (booking := _BOOKING.search(said[0])):
        return call("free_rooms", date=date)
    if (len(said) == 1 and language.confirm in prompt) or language.needed not in prompt:
        return say(language.question)
    return call("move_booking", booking=booking[0], date=date)


def create_agent(prompt):
    return LlmAgent(name="hotel", model=Clerk(), instruction=prompt, tools=[move_booking, free_rooms])


def dates_are_iso(context):
    """The owner's scorer. It passes a run that calls nothing."""
    return all(_DATE.fullmatch(each.args["date"]) for each in context.session.tool_calls)


def judge(document, policy):
    """For a scripted large model. It holds the agent to the date format of its policy, if that has one."""
    for step in graded_steps(document):
        if "date=" in step.get("call", "") and not _DATE.search(step["call"]):
            return grade(task=False, reason="The tool rejects that date.", step=step["step"], fault="wrong_arguments")
        if "date=" in step.get("call", "") and ENGLISH.wrong in policy:
            return grade(policy=False, step=step["step"], fault="broken_rule", rule=ENGLISH.wrong)
    last = document["conversation"][-1]
    return grade(task=last.get("answer") != ENGLISH.question or last["step"] == 0)


def days(count):
    return [f"{2027 + n // 12}-{1 + n % 12:02}-{13 + n % 15}" for n in range(count)]


def requests(language, count):
    return [language.request.format(booking=f"B{100 + n}", date=date) for n, date in enumerate(days(count))]


def traffic(language, count):
    return [{"question": request, "user_turns": [language.yes]} for request in requests(language, count)]


def conversations(language, count):
    """The turns of each, as production logged them under the wrong prompt."""
    logged = []
    for request in requests(language, count):
        args = {"booking": _BOOKING.search(request)[0], "date": dotted(_DATE.search(request)[0])}
        write = {"name": "move_booking", "args": args, "result": _REJECTED, "error": _REJECTED["error"]}
        turns = [
            {"user": request, "answer": language.question},
            {"user": language.yes, "answer": language.sorry, "tool_calls": [write]},
        ]
        logged.append(turns)
    return logged


def use_hotel(desk, language=ENGLISH, prompt=None):
    """With no judge, and the owner's scorer."""
    desk.write("prompt.txt", prompt or language.prompt)
    desk.use_agent("from hotel import create_agent")
    desk.configure(judge_model_id="none", scorers=["hotel:dates_are_iso"], read_only_tools=["free_rooms"])
    desk.configure(measure_count=2, optimizer="edits")
