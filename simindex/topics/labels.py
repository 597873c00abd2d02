"""Storage of an index's topic model, and the topic labels of its pages."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from heapq import nlargest
from itertools import batched

from simindex.errors import UsageError
from simindex.models.topics import TopicInfo
from simindex.storage import Transaction, pages, settings, texts
from simindex.storage.pages import PageRow
from simindex.topics.model import NO_TOPIC, TopicModel

TOP_TERM_COUNT = 10
"""Number of highest-weighted terms in the description of a topic."""

_MODEL_SETTING_KEY = "topics"
_LABEL_BATCH_SIZE = 1000
"""Number of pages whose texts are loaded and classified at a time."""


def load_topic_model(transaction: Transaction) -> TopicModel | None:
    """Return the index's topic model, or None if it has none."""
    model_json = settings.get_setting(transaction, _MODEL_SETTING_KEY)
    return _parse_topic_model(model_json) if model_json else None


def require_topic_model(transaction: Transaction) -> TopicModel:
    """Return the index's topic model, or raise `UsageError` if it has none."""
    if model := load_topic_model(transaction):
        return model
    raise UsageError("topics", "the index has no topics; run `simindex topics train` to create them")


def resolve_topic_name(transaction: Transaction, name: str | None) -> str | None:
    """Return the topic name, or `NO_TOPIC`, that equals `name` ignoring case. Return None if `name` is None.

    Raises:
        UsageError: The index has no topic model, or no such topic.
    """
    if name is None:
        return None
    topic_names = [*require_topic_model(transaction).topic_names, NO_TOPIC]
    for topic_name in topic_names:
        if topic_name.casefold() == name.strip().casefold():
            return topic_name
    raise UsageError(name, f"no such topic; the index has {', '.join(topic_names)}")


def label_pages(transaction: Transaction, page_rows: Iterable[PageRow]) -> list[PageRow]:
    """Return `page_rows` with `topic` set, or unchanged if the index has no topic model. Their texts must be stored."""
    page_rows = list(page_rows)
    model = load_topic_model(transaction) if page_rows else None
    if model is None:
        return page_rows
    text_ids = {page.text_id for page in page_rows}
    frequencies_by_text_id = {
        text.id: text.to_document().term_frequencies for text in texts.get_texts_by_id(transaction, text_ids)
    }
    labelled_rows = []
    for page in page_rows:
        topic_name, _ = model.classify_page(frequencies_by_text_id.get(page.text_id, {}), page.url)
        labelled_rows.append(page._replace(topic=topic_name))
    return labelled_rows


def install_topic_model(transaction: Transaction, model: TopicModel) -> None:
    """Store `model` and relabel every page in the same transaction, so that no page keeps a stale label."""
    settings.set_setting(transaction, _MODEL_SETTING_KEY, model.to_json())
    page_rows = (page for page, _, _ in pages.iter_pages(transaction))
    for old_rows in batched(page_rows, _LABEL_BATCH_SIZE, strict=False):
        new_rows = label_pages(transaction, old_rows)
        changed_rows = [new_row for old_row, new_row in zip(old_rows, new_rows, strict=True) if new_row != old_row]
        pages.update_topics(transaction, changed_rows)


def describe_topics(transaction: Transaction, *, include_page_counts: bool) -> list[TopicInfo]:
    """Return a description of each topic, followed by one for `NO_TOPIC`, or an empty list if there is no model.

    Without `include_page_counts`, every page count is 0.
    """
    model = load_topic_model(transaction)
    if model is None:
        return []
    page_counts = pages.count_pages_by_topic(transaction) if include_page_counts else {}
    descriptions = [
        TopicInfo(
            name=topic.name,
            pages=page_counts.get(topic.name, 0),
            size=len(topic.weights),
            words=_select_top_terms(topic.weights),
        )
        for topic in model.topics
    ]
    return [*descriptions, TopicInfo(name=NO_TOPIC, pages=page_counts.get(None, 0), size=0, words=())]


@lru_cache(maxsize=2)
def _parse_topic_model(model_json: str) -> TopicModel:
    """Parse `model_json`. The result is cached because every batch of pages that is labelled loads the model."""
    return TopicModel.from_json(model_json)


def _select_top_terms(weights: Mapping[str, float]) -> tuple[str, ...]:
    return tuple(nlargest(TOP_TERM_COUNT, weights, key=weights.__getitem__))
