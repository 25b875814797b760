"""Fills in a new stack from the flags of `init`, and on a terminal asks for the rest."""

import os
import sys
import termios
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import typer
from pydantic import SecretStr

from airm_connect.airm.login import TOKEN_VARIABLE
from airm_connect.config import fields
from airm_connect.config.airm import Airm
from airm_connect.errors import ConfigError, Problem
from airm_connect.kube.client import kubeconfigs
from airm_connect.project.init import snippet
from airm_connect.project.init.stack import Draft
from airm_connect.validation import stackfile


class Question(NamedTuple):
    flag: str
    key: str
    kind: object
    text: str


CONTEXT = Question("--context", "kubernetes:context", fields.Text, "The cluster's context, by number or name")
NAME = Question("--cluster-name", "clusterName", fields.ClusterName, "The cluster's name in AIRM")
BROKER = Question(
    "--rabbitmq-host", "rabbitmqHost", fields.Broker, "AIRM's RabbitMQ as pods reach it, amqps://host[:port]"
)
AIRM = Question(
    "--airm-url",
    "airm.url",
    fields.HttpUrl,
    "AIRM's API to register the cluster with, or Enter to paste its dialog's text",
)
TOKEN_URL = Question("--config", "airm.tokenUrl", fields.HttpUrl, "The token endpoint of AIRM's Keycloak")
USER = Question("--config", "airm.username", fields.Text, "Your user name in AIRM, or Enter for its service account")
STORE = Question(
    "--remote-write-url", "metrics.remoteWriteUrl", fields.HttpUrl, "The metrics' remote-write URL, or Enter for none"
)
_OPTIONAL = (STORE, AIRM, USER)


class Interview:
    def __init__(self, draft: Draft, stack: str | None) -> None:
        self.draft = draft
        self.stack = stack
        self.on_terminal = sys.stdin.isatty()
        self.is_connected = False
        """True if an agent runs already, so that the stack describes an existing connection."""
        self._has_asked = False

    def take_setting(self, setting: str) -> None:
        key, equals, value = map(str.strip, setting.partition("="))
        if not (key and equals):
            raise ConfigError([Problem("--config", "takes KEY=VALUE. Add what is missing")])
        self.draft.set_typed(key, value)

    def take_secret(self, setting: str) -> None:
        key, _, file = map(str.strip, setting.partition("="))
        if not (file or self.on_terminal):
            raise ConfigError([Problem("--secret", "has no terminal to ask on. Write KEY=FILE")])
        value = _read("--secret", file) if file else typer.prompt(key, hide_input=True)
        self.draft.set(key, SecretStr(value.strip()))

    def take_answers(self, flags: Mapping[Question, str | None]) -> None:
        given = {question: value or self.draft.get(question.key) for question, value in flags.items()}
        unanswered = [question for question in given if question is not STORE and not given[question]]
        problems: list[Problem] = []
        if not self.on_terminal:
            problems += (Problem(question.flag, "is required. Pass it") for question in unanswered)
        for question in filter(given.get, given):
            try:
                self._answer(question, given[question])
            except ConfigError as error:
                problems += error.problems
        if problems:
            raise ConfigError(problems)
        # Someone who gave every required flag expects no optional question.
        if unanswered and STORE in given and not (given[STORE] or self.draft.get("metrics")):
            unanswered.append(STORE)
        for question in unanswered:
            if question is CONTEXT:
                typer.echo("\n".join(f"  {number}. {name}" for number, name in enumerate(self._contexts(), 1)))
            _until_valid(partial(self._ask, question))

    def take_registration(self, url: str | None, *, has_snippet: bool) -> None:
        """Offer to register through AIRM's API, before the user is asked to paste credentials."""
        draft = self.draft
        offered = self._has_asked and self.draft.lacks_credentials and not has_snippet
        if url:
            self._answer(AIRM, url)
        elif offered and not draft.get(AIRM.key):
            _until_valid(partial(self._ask, AIRM))
        if draft.get(AIRM.key) and (url or offered) and not has_snippet and draft.lacks_credentials:
            draft.set("airm.register", True)
        if not (self.on_terminal and draft.registers):
            return
        if not (draft.get("airmClientSecret") or os.environ.get(TOKEN_VARIABLE)):
            self._take_login()

    def _take_login(self) -> None:
        def settings() -> Airm:
            checked: Airm = fields.checked("airm", Airm, self.draft.get("airm"))
            return checked

        if not settings().token_endpoint:
            _until_valid(partial(self._ask, TOKEN_URL))
        if not (settings().username or settings().client_id):
            _until_valid(partial(self._ask, USER))
        wanted = {"airmClientSecret": f"The secret of Keycloak client {settings().client}"}
        if settings().username and not self.draft.get("airmPassword"):
            wanted["airmPassword"] = f"The password of {settings().username}"
        for key, text in wanted.items():
            self.draft.set(key, SecretStr(typer.prompt(text, hide_input=True).strip()))

    def take_passphrase(self) -> None:
        """Ask once for every `pulumi` command that follows. Those get a secret on standard input, so cannot ask."""
        if not self.on_terminal:
            raise ConfigError([Problem("PULUMI_CONFIG_PASSPHRASE", "is required. Set it, or pass --secrets-provider")])
        text = "A passphrase for the stack's secrets"
        os.environ["PULUMI_CONFIG_PASSPHRASE"] = typer.prompt(text, hide_input=True, confirmation_prompt=True)

    def take_credentials(self, file: str | None) -> None:
        if file is None and not self.draft.lacks_credentials:
            return
        if file in (None, "-") and self.on_terminal:
            _until_valid(lambda: self._credentials(_pasted()))
        else:
            self._credentials(_read("--snippet", file or "-"))

    def _credentials(self, text: str) -> None:
        for key, value in snippet.parse(text).items():
            self.draft.set(key, value)

    def _ask(self, question: Question) -> None:
        """Ask with no default, so that the current context is never assumed."""
        answer = typer.prompt(question.text, default="" if question in _OPTIONAL else None, show_default=False).strip()
        self._has_asked = True
        if question is CONTEXT:
            answer = self._context_named(answer)
        if answer or question not in _OPTIONAL:
            self._answer(question, answer)

    def _context_named(self, answer: str) -> str:
        """Turn a number from the printed list into its context's name. A context may itself be named by a number."""
        names = self._contexts()
        if answer in names:
            return answer
        by_number = {str(number): name for number, name in enumerate(names, 1)}
        return by_number.get(answer, answer)

    def _answer(self, question: Question, value: object) -> None:
        checked = fields.checked(question.flag, question.kind, value)
        if question is CONTEXT and checked not in (names := self._contexts()):
            raise ConfigError([Problem(question.flag, f"is not in the kubeconfig. Choose one of {', '.join(names)}")])
        if question in (AIRM, TOKEN_URL) and self.on_terminal and fields.leaves_in_clear(checked):
            typer.echo(
                f"warning: {question.key} is plain HTTP, so the login to AIRM would be sent unencrypted.", err=True
            )
        if question is BROKER and checked.needs_scheme and not (self.is_connected or self.draft.agent_is_external):
            value = f"{self._scheme()}://{checked.netloc}"
        if question is NAME:
            self.draft.require_new_cluster_name(checked)
            self.draft.require_new_stack(self.stack or checked)
        if value != self.draft.get(question.key):  # A value from Pulumi.yaml is not copied into the stack.
            self.draft.set(question.key, str(value).strip())

    def _scheme(self) -> str:
        if not self.on_terminal:
            message = "must start with amqps:// for TLS, or with amqp:// to send the agent's password unencrypted"
            raise ConfigError([Problem(BROKER.flag, f"{message}. Pass it with one of them")])
        question = "Does the broker offer TLS there? If not, the agent's password crosses the network unencrypted"
        return "amqps" if typer.confirm(question, default=None) else "amqp"

    def _contexts(self) -> list[str]:
        return kubeconfigs.contexts(self.draft.kubeconfig())


def _until_valid(ask: Callable[[], None]) -> None:
    while True:
        try:
            return ask()
        except ConfigError as error:
            typer.echo("\n".join(f"  {problem}." for problem in error.problems))


def _read(flag: str, file: str) -> str:
    """Read a file, or standard input for `-`. No message names the file, in case a secret was typed there."""
    try:
        with open(0 if file == "-" else Path(file).expanduser(), encoding="utf-8-sig", closefd=file != "-") as stream:
            text = stream.read(stackfile.MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError([Problem(flag, f"takes the name of a file to read: {error.strerror}")]) from None
    except UnicodeError:
        raise ConfigError([Problem(flag, "is not UTF-8 text. Save it as that")]) from None
    if len(text) > stackfile.MAX_BYTES:
        raise ConfigError([Problem(flag, "is over 1 MB. Check that it is the right file")])
    return text


def _pasted() -> str:
    text = ""
    with _unechoed():
        typer.echo('Paste the two lines of AIRM\'s "Connect a cluster" dialog, and press Enter. They stay hidden.')
        while lacking := snippet.missing(text):
            if not (line := sys.stdin.readline()):
                raise typer.Abort
            text += line
            if line.strip() and snippet.missing(text) == lacking:
                typer.echo(f"  That was not one of them. Still to come: {' and '.join(lacking)}")
    return text


@contextmanager
def _unechoed() -> Iterator[None]:
    """Hide what is typed. `getpass` would drop the second line of a paste."""
    before = termios.tcgetattr(sys.stdin)
    termios.tcsetattr(sys.stdin, termios.TCSADRAIN, [*before[:3], before[3] & ~termios.ECHO, *before[4:]])
    try:
        yield
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, before)
