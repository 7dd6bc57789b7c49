"""Choosing a command, and turning what stops it into an exit status."""

import gc
import sys
import traceback
from collections.abc import Sequence
from importlib import import_module

import diffbayes
from diffbayes.cli.arguments import Parser
from diffbayes.errors import InputError

BAD_INPUT, BROKEN, INTERRUPTED = 2, 3, 130
_COMMANDS = {
    "fit": "fit data files, and write the posterior, a summary, a plot and a report",
    "simulate": "write a path of a known diffusion",
    "run": "run the jobs of a configuration file",
}


def run_process() -> None:
    """The command as a whole process. Collecting among JAX's many objects would cost a second."""
    gc.set_threshold(100_000)
    status = main()
    gc.freeze()
    sys.exit(status)


def main(argv: Sequence[str] | None = None) -> int:
    """Run `diffbayes ARGV`, and return its exit status."""
    words = list(sys.argv[1:] if argv is None else argv)
    try:
        name = _command_parser().parse_args(words[:1]).command
        # Only the chosen command is imported, so that help is quick.
        command = import_module(f"diffbayes.cli.{name}")
        parser = Parser(prog=f"diffbayes {name}", description=command.__doc__)
        command.add_arguments(parser)
        return command.execute(parser.parse_command(words[1:]))
    except InputError as error:
        print(f"diffbayes: {error}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        print("diffbayes: Interrupted. The same command resumes.", file=sys.stderr)
        return INTERRUPTED
    except OSError as error:
        print(f"diffbayes: {error}", file=sys.stderr)
        return BROKEN
    except Exception:  # Python's own status, 1, would claim that a fit was saved.
        traceback.print_exc()
        return BROKEN


def _command_parser() -> Parser:
    parser = Parser(
        prog="diffbayes",
        description=diffbayes.__doc__,
        epilog="`diffbayes COMMAND --help` lists a command's options.",
    )
    parser.add_argument("--version", action="version", version=f"diffbayes {diffbayes.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, title="commands")
    for name, meaning in _COMMANDS.items():
        commands.add_parser(name, help=meaning, add_help=False)
    return parser
