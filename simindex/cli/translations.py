"""The option --translations, which shows the progress of preparing the model on its first use."""

import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, wraps
from typing import TYPE_CHECKING, Any

import click

from simindex.cli.output import create_progress_bar

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID


def add_translations_option(command: Callable[..., None]) -> Callable[..., None]:
    """Add the flag `translations` to `command`. If it is set, the model is prepared before the command runs."""

    @click.option(
        "--translations",
        is_flag=True,
        help="Also find translations. Needs the extra 'translation', and downloads a model on first use.",
    )
    @wraps(command)
    def run_command(*, translations: bool, **arguments: Any) -> None:
        if translations:
            _prepare_model_with_progress()
        command(translations=translations, **arguments)

    return run_command


def _prepare_model_with_progress() -> None:
    """Show a progress bar on a terminal, and otherwise a line for each step. A cached model prints nothing."""
    from simindex.translation.preparation import prepare_model

    with ExitStack() as stack:

        @cache
        def start_progress_bar() -> tuple[Progress, TaskID]:
            progress_bar = create_progress_bar("{task.description}", "{task.percentage:.0f}%", redirect_stdout=False)
            return stack.enter_context(progress_bar), progress_bar.add_task("")

        @cache
        def print_step(description: str) -> None:
            click.echo(f"{description}...", err=True)

        def report_progress(description: str, completed: int, total: int | None) -> None:
            if sys.stderr.isatty():
                progress_bar, task_id = start_progress_bar()
                progress_bar.update(task_id, description=description, completed=completed, total=total)
            else:
                print_step(description)

        prepare_model(report_progress)
