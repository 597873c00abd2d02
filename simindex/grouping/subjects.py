"""Detection of sibling pages, which share most of their wording but have different subjects, as in a manual."""

from simindex.matching.subjects import extract_subject_terms
from simindex.text.document import Document
from simindex.text.tokenizer import count_terms

SUBJECT_TERM_FREQUENCY_RATIO = 2
"""A title term names a page's subject if its body has the term more than this many times as often as the other page."""


def have_different_subjects(first: Document, second: Document) -> bool:
    """Return whether each title names a subject that is frequent in its own body and rare in the other document."""
    if first.title == second.title:
        return False
    first_terms = extract_subject_terms(first.title)
    second_terms = extract_subject_terms(second.title)
    if not _has_distinct_subject(first, first_terms - second_terms, second):
        return False
    return _has_distinct_subject(second, second_terms - first_terms, first)


def _has_distinct_subject(document: Document, title_terms: set[str], other_document: Document) -> bool:
    if not title_terms:
        return False
    body_counts = count_terms(document.text[document.body_offset :])
    return any(
        body_counts.get(term, 0) > SUBJECT_TERM_FREQUENCY_RATIO * other_document.term_frequencies.get(term, 0)
        for term in title_terms
    )
