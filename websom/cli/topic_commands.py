"""The commands about topics: `topics`, `trends`, `rename-topic` and `topic-names`."""

import math
from collections.abc import Sequence
from pathlib import Path

import click

from websom.cli.options import filter_options, index_option, json_option
from websom.cli.output import print_json, print_status, sanitize_text
from websom.core.formatting import format_count
lazy from websom import Index
lazy from websom.explore.timeline import Interval
lazy from websom.explore.topics import Topic
lazy from websom.explore.trends import TopicTrend, Trends

_INTERVALS = "day", "week", "month", "quarter", "year", "auto"
_SPARKLINE_BARS = "▁▂▃▄▅▆▇█"
_MAX_SPARKLINE_WIDTH = 24
_MAX_PRINTED_SPIKES = 3

_level_option = click.option(
    "--level", default=0, metavar="N", help="Hierarchy level.  [default: 0, coarsest]"
)


@click.command("topics")
@_level_option
@filter_options
@json_option
@index_option
def list_topics(
    level: int,
    where: tuple[str, ...],
    require: tuple[str, ...],
    exclude: tuple[str, ...],
    as_json: bool,
    index_path: Path,
) -> None:
    """List the labeled regions of the document map, with their sizes and ids.

    With --json, print the topics of one level, each with the ids of its documents.
    """
    index = Index.open(index_path)
    topics = index.topics(level, where, require=require, exclude=exclude)  # validates `level`
    if as_json:
        print_json({"topics": [topic.to_dict() for topic in topics]})
    elif topics:
        _print_topic_tree(index.topics(0, where, require=require, exclude=exclude), level)
    else:
        print_status("No documents found.")


@click.command("trends")
@click.argument("date_field", required=False)
@click.option(
    "--interval",
    type=click.Choice(_INTERVALS, case_sensitive=False),
    default="month",
    help="Length of a period.  [default: month]",
)
@_level_option
@filter_options
@json_option
@index_option
def show_trends(
    date_field: str | None,
    interval: Interval,
    level: int,
    where: tuple[str, ...],
    require: tuple[str, ...],
    exclude: tuple[str, ...],
    as_json: bool,
    index_path: Path,
) -> None:
    """Count each topic by period, and rank what is growing.

    DATE_FIELD holds dates or years. By default it is the fullest such field.
    """
    trends = Index.open(index_path).get_trends(
        date_field, interval, where, require=require, exclude=exclude, level=level
    )
    if as_json:
        print_json(trends.to_dict())
    elif trends.topics:
        _print_trends(trends)
    else:
        print_status(f"No documents with a value in {trends.field!r} found.")


@click.command("rename-topic")
@click.argument("topic_id", type=int)
@click.argument("name")
@json_option
@index_option
def rename_topic(topic_id: int, name: str, as_json: bool, index_path: Path) -> None:
    """Give a topic a name. An empty NAME restores the generated label.

    `websom topics` shows each TOPIC_ID after a #.
    """
    topic = Index.open(index_path).rename_topic(topic_id, name)
    if as_json:
        print_json(topic.to_dict(members=False))
    else:
        print_status(f"Topic {topic.id} is now called {topic.label}")


@click.command("topic-names")
@click.option("--remove", "removed_name", metavar="NAME", help="Delete this name first.")
@json_option
@index_option
def list_topic_names(removed_name: str | None, as_json: bool, index_path: Path) -> None:
    """List the names given to topics, also of dissolved topics."""
    index = Index.open(index_path)
    if removed_name is not None:
        index.remove_topic_name(removed_name)
    names = index.get_topic_names()
    if as_json:
        print_json({"names": [name.to_dict() for name in names]})
        return
    for name, topic_id in names:
        click.echo(
            f"{'dissolved' if topic_id is None else f'#{topic_id}':>9}  {sanitize_text(name)}"
        )
    if not names:
        print_status("No topic has a given name. Give one with websom rename-topic.")


def _print_topic_tree(topics: Sequence[Topic], max_level: int) -> None:
    for topic in topics:
        label_phrases = topic.label.split(", ")
        other_keywords = [keyword for keyword in topic.keywords if keyword not in label_phrases]
        label = click.style(sanitize_text(topic.label), bold=topic.level == 0)
        details = f"#{topic.id}  {sanitize_text(', '.join(other_keywords))}".rstrip()
        click.echo(
            f"{topic.size:>9,}  {'  ' * topic.level}{label}  {click.style(details, dim=True)}"
        )
        if topic.level < max_level:
            _print_topic_tree(topic.children, max_level)


def _print_trends(trends: Trends) -> None:
    labels = dict(zip(trends.periods, trends.period_labels, strict=True))
    first, last = labels[trends.periods[0]], labels[trends.periods[-1]]
    heading = f"all documents, by {trends.interval} of {trends.field}, {first} to {last}"
    _print_row(trends.counts, sanitize_text(heading))
    for trend in trends.topics:
        label = click.style(sanitize_text(trend.topic.label), bold=trend.direction == "growing")
        details = f"#{trend.topic.id}  {_describe_trend(trend, labels)}".rstrip()
        _print_row(trend.counts, label, details)
    if all(trend.direction != "growing" for trend in trends.topics):
        print_status("No topic's share is growing beyond chance.")
    if trends.undated_count:
        print_status(f"Left out: {format_count(trends.undated_count, 'document')} without a date.")


def _print_row(counts: list[int], label: str, details: str = "") -> None:
    """Print a total and a sparkline, in which a bar is the mean of one or more periods."""
    step = math.ceil(len(counts) / _MAX_SPARKLINE_WIDTH)
    groups = [counts[start : start + step] for start in range(0, len(counts), step)]
    means = [sum(group) / len(group) for group in groups]
    heights = (math.ceil(mean / max(means) * len(_SPARKLINE_BARS)) for mean in means)
    sparkline = "".join(f" {_SPARKLINE_BARS}"[height] for height in heights)
    click.echo(f"{sum(counts):>9,}  {sparkline}  {label}  {details}".rstrip())


def _describe_trend(trend: TopicTrend, period_labels: dict[str, str]) -> str:
    parts = []
    if trend.direction != "steady" and trend.since:
        since = period_labels[trend.since]
        parts.append(f"{trend.direction}: share x{trend.growth:,.2f} since {since}")
    if trend.spikes:
        spikes = map(period_labels.__getitem__, trend.spikes[-_MAX_PRINTED_SPIKES:])
        parts.append(f"spike in {', '.join(spikes)}")
    return "; ".join(parts)


COMMANDS = (list_topics, show_trends, rename_topic, list_topic_names)
