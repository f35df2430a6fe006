"""Click options that several commands share."""

from collections.abc import Callable
from pathlib import Path

import click

type CommandFunction = Callable[..., None]
type OptionDecorator = Callable[[CommandFunction], CommandFunction]

# A copy of websom.search.SEARCH_MODES, which cannot be imported without loading the engine.
SEARCH_MODE_CHOICE = click.Choice(["hybrid", "map", "words"], case_sensitive=False)

index_option = click.option(
    "--index",
    "index_path",
    type=click.Path(path_type=Path),
    metavar="DIR",
    envvar="WEBSOM_INDEX",
    default=".websom",
    help="Index directory.  [default: $WEBSOM_INDEX, else ./.websom]",
)
sources_argument = click.argument(
    "sources", nargs=-1, type=click.Path(readable=False), metavar="[SOURCE]..."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
language_option = click.option("--language", metavar="NAME", help="Override the detected language.")
encoder_option = click.option(
    "--encoder", metavar="NAME_OR_DIR", help="Add embeddings from a sentence-transformers model."
)
rerank_option = click.option(
    "--rerank", is_flag=True, help="Rerank the top hits with the default cross-encoder."
)


def combine_options(*decorators: OptionDecorator) -> OptionDecorator:
    """Return one decorator that adds all the options, in the order in which help lists them."""

    def add_options(function: CommandFunction) -> CommandFunction:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return add_options


filter_options = combine_options(
    click.option(
        "--where",
        multiple=True,
        metavar="FIELD=VALUE",
        help="Metadata filter. Also !=, <, <=, >, >=, and ^= for a prefix.",
    ),
    click.option("--require", multiple=True, metavar="WORDS", help="Required word or phrase."),
    click.option("--exclude", multiple=True, metavar="WORDS", help="Excluded word or phrase."),
)
