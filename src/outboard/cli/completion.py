"""`outboard completion`: a script that lets a shell complete commands and flags."""

import argparse

import shtab

from outboard.cli.main import overview

_WORDS = {
    "policy": ("auto", "energy", "local", "remote", "split=0.5"),
    "type": ("auto", "gpu", "cpu", "accelerator"),
}
_FILES = ("command", "file", "folders", "output", "programs", "report", "trace", "vendors")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "fish", "tcsh"))
    parser.epilog = 'For bash, put this in ~/.bashrc: eval "$(outboard completion bash)"'


def run(arguments: argparse.Namespace) -> int:
    print(shtab.complete(overview(_hint), arguments.shell))
    return 0


def _hint(command: argparse.ArgumentParser) -> None:
    for action in command._actions:
        action.choices = _WORDS.get(action.dest, action.choices)
        if action.dest in _FILES:
            action.complete = shtab.FILE  # type: ignore[attr-defined, unused-ignore]
        if action.dest == "command":
            action.help, action.nargs = "the program, and its arguments", "*"
