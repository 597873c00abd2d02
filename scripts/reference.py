"""Generate docs/commands.md from the help texts of the commands. A test fails if the file is out of date."""

from pathlib import Path

import click

from simindex.cli import cli

PAGE = Path(__file__).parents[1] / "docs" / "commands.md"


def render_sections(command, name, parent_context=None):
    """Yield a Markdown section with the help text of `command`, and one for each of its subcommands."""
    context = click.Context(command, parent_context, name, terminal_width=100, **command.context_settings)
    yield f"## {context.command_path}\n\n```text\n{command.get_help(context)}\n```\n"
    for child_name, child in getattr(command, "commands", {}).items():
        yield from render_sections(child, child_name, context)


def reference():
    """Return the Markdown source of the command reference."""
    header = (
        "# Commands\n\nGenerated from `--help` by `scripts/reference.py`. [Output](output.md) has the JSON fields.\n"
    )
    return "\n".join([header, *render_sections(cli, "simindex")])


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
