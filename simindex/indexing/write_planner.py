"""Compare a batch of pages with the stored rows, and build the `WritePlan` that stores it. Only reads the index."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from simindex.dates import get_current_timestamp
from simindex.errors import StoreError
from simindex.indexing.change_detection import PLACEHOLDER_ERROR_CODES, is_reextraction
from simindex.indexing.fingerprints import FingerprintedPage, TextFingerprint
from simindex.indexing.page_history import PageHistory
from simindex.indexing.recheck_schedule import is_failure_persistent
from simindex.indexing.text_difference import DeferredReplacement, TextDifference
from simindex.indexing.update_policy import (
    TEXT_RETAINED_MESSAGE,
    UNASSIGNED_TEXT_ID,
    TextChange,
    UpdatePolicy,
    build_placeholder_result,
    plan_update,
    validate_update,
)
from simindex.indexing.volatile_fields import is_volatile_change
from simindex.indexing.write_plan import WritePlan
from simindex.models.sources import NotModified, ReadFailure
from simindex.models.status import Outcome, Tally
from simindex.storage import Transaction, fetch_state, pages, settings, texts, versions
from simindex.storage.pages import PageRow, compute_digest_prefix
from simindex.storage.repeated_urls import RepeatedUrl
from simindex.storage.texts import TextRow
from simindex.storage.versions import VersionRow
from simindex.text.document import Document
from simindex.urls import is_http_url, strip_share_parameters

type PlannerItem = FingerprintedPage | ReadFailure | NotModified | Outcome | Tally
"""An `Outcome` or a `Tally` changes nothing, and only keeps its position among the outcomes."""


def build_write_plan(
    transaction: Transaction, batch: Sequence[PlannerItem], policy: UpdatePolicy, *, can_defer: bool
) -> WritePlan:
    """Return the changes that store `batch`. Each item is planned against the result of the items before it.

    If `can_defer` is true, a fetched page that would replace a mostly different text is not planned, and is listed
    in `deferred_replacements` instead.
    """
    settings.validate_fingerprint_version(transaction)
    urls = [item.url for item in batch if not isinstance(item, Outcome)]
    urls += [alias for item in batch if isinstance(item, FingerprintedPage) for alias in item.source.aliases]
    urls += [unshared_url for url in urls if (unshared_url := _get_unshared_key(url)) != url]
    return _WritePlanner(transaction, urls, policy, can_defer=can_defer).plan_batch(batch)


def _get_unshared_key(key: str) -> str:
    """Return `key` without share parameters. A key that is not a URL is returned unchanged."""
    return strip_share_parameters(key) if "?" in key and is_http_url(key) else key


class _WritePlanner:
    """Builds one `WritePlan` for a batch that involves only `urls`."""

    def __init__(self, transaction: Transaction, urls: list[str], policy: UpdatePolicy, *, can_defer: bool) -> None:
        self._transaction = transaction
        self._policy = policy
        self._can_defer = can_defer
        stored_aliases = pages.resolve_aliases(transaction, urls) if pages.has_aliases(transaction) else {}
        self._plan = WritePlan(
            current_time=get_current_timestamp(),
            is_sync_run=policy.is_sync_run,
            stored_rows=pages.get_pages_by_url(transaction, [*urls, *stored_aliases.values()]),
            stored_aliases=stored_aliases,
        )
        has_failures = fetch_state.has_failures(transaction)
        self._stored_failures = fetch_state.get_failures_by_url(transaction, urls) if has_failures else {}

    def plan_batch(self, batch: Sequence[PlannerItem]) -> WritePlan:
        plan = self._plan
        for item in batch:
            if outcome := self._plan_item(item):
                plan.outcomes.append(outcome)
        stored_options = fetch_state.get_options_by_url(self._transaction, plan.fetch_options)
        plan.fetch_options = {
            url: options for url, options in plan.fetch_options.items() if options != stored_options.get(url, "")
        }
        return plan

    def _plan_item(self, item: PlannerItem) -> Outcome | Tally | None:
        """Plan the changes for `item`, and return its outcome, or None if it is deferred."""
        if isinstance(item, FingerprintedPage):
            return self._plan_page(item)
        if isinstance(item, NotModified):
            return self._plan_not_modified(item)
        if isinstance(item, ReadFailure):
            return self._plan_failure(item)
        return item

    def _plan_page(self, page: FingerprintedPage) -> Outcome | Tally | None:
        source = page.source
        is_redirected = source.is_fetched and source.aliases and not page.history
        if is_redirected and (substitute := self._resolve_redirect(page)):
            return self._plan_item(substitute)

        if stored_url := self._find_stored_url_variant(page):
            return self._plan_page(page._replace(source=replace(source, url=stored_url)))

        old_row = self._plan.get_current_row(page.url)
        difference = self._compute_difference(old_row, page) if old_row else None
        if old_row is None or difference is None:
            return self._accept_page(page, old_row, "none")
        if rejection := validate_update(source, old_row, difference, self._policy, self._stored_failures.get(page.url)):
            return self._plan_item(rejection)

        is_replacement = difference.is_replacement and not is_reextraction(source, old_row)
        is_web_capture = bool(source.captured_at) and source.row_number is None
        is_guarded = is_web_capture and not self._policy.should_replace
        if is_guarded and is_volatile_change(
            difference.old_document, difference.new_document, partial(self._load_latest_version, page.url)
        ):
            return self._accept_page(page, old_row, "volatile")
        if is_guarded and is_replacement:
            digest_prefix = compute_digest_prefix(page.fingerprint.digest)
            if pages.count_site_pages_with_text(self._transaction, old_row.site, digest_prefix) > 1:
                evidence = "the site serves the same text at several other URLs"
                return self._plan_item(build_placeholder_result(source, evidence))
            if source.is_fetched and self._can_defer:
                self._plan.deferred_replacements.append(DeferredReplacement(page, old_row.digest_prefix))
                return None
        return self._accept_page(page, old_row, "replacement" if is_replacement else "edit")

    def _accept_page(self, page: FingerprintedPage, old_row: PageRow | None, change: TextChange) -> Outcome:
        """Plan the writes for a page that passed validation.

        Args:
            page: The page to store.
            old_row: Its current row, or None if it is new.
            change: How its text differs from that of `old_row`.
        """
        plan = self._plan
        source = page.source
        outcome, new_row = plan_update(page, old_row, self._policy, plan.current_time, change)
        plan.moved_urls.pop(page.url, None)
        plan.new_aliases.pop(page.url, None)
        if new_row:
            if new_row.text_id == UNASSIGNED_TEXT_ID and outcome.status != "unchanged":
                if old_row and change in ("edit", "replacement"):
                    self._save_version(old_row)
                plan.pages_with_new_text[page.url] = page
            plan.planned_rows[page.url] = new_row

        # Neither an older capture nor an exported record makes the body of a stored page obsolete.
        keeps_stored_body = outcome.code == "older-capture" or (old_row and page.history)
        if (new_row or page.response_body) and not keeps_stored_body:
            plan.response_bodies[page.url] = page.response_body.compressed_body if page.response_body else None

        if page.history is None:
            if source.is_fetched:
                plan.fetch_options[page.url] = self._policy.fetch_options
            for url in (page.url, *source.aliases):
                self._clear_failure(url)
        elif old_row is None:
            self._restore_history(page.url, page.history)
        for alias_url in set(source.aliases) - {page.url}:
            self._plan_alias(alias_url, page)
        # Through this alias, the page is found by its URL with any other share parameters, or with none.
        unshared_url = _get_unshared_key(page.url)
        if unshared_url != page.url and not self._resolve_url(unshared_url):
            plan.new_aliases[unshared_url] = page.url
        return outcome

    def _resolve_url(self, url: str) -> PageRow | None:
        """Return the current row of `url`, or else that of the page which it is an alias of."""
        plan = self._plan
        target_url = plan.new_aliases.get(url) or plan.stored_aliases.get(url, url)
        return plan.get_current_row(url) or plan.get_current_row(target_url)

    def _find_stored_url_variant(self, page: FingerprintedPage) -> str | None:
        """Return the stored key that differs from the unstored key of `page` only in share parameters, if any.

        An exported page keeps its key, and a redirect from a stored page moves that page instead.
        """
        if page.history or any(map(self._plan.get_current_row, (page.url, *page.source.aliases))):
            return None
        unshared_url = _get_unshared_key(page.url)
        row = self._resolve_url(unshared_url)
        return row.url if row and _get_unshared_key(row.url) == unshared_url else None

    def _restore_history(self, url: str, history: PageHistory) -> None:
        plan = self._plan
        plan.new_versions += [(url, version) for version in history.versions]
        plan.new_repeats += [RepeatedUrl(repeat_url, url, directives) for repeat_url, directives in history.repeats]
        plan.fetch_options[url] = history.fetch_options

    def _resolve_redirect(self, target: FingerprintedPage) -> FingerprintedPage | ReadFailure | None:
        """Return the item to plan instead of `target` if the request that was redirected to it was for a stored page.

        That is a failure if `target` is a different page, and `target` under the stored URL if the redirect is
        temporary. The result is None if the page has moved permanently, or the requested URL is not stored.
        """
        source = target.source
        old_row = self._plan.get_current_row(source.aliases[0])
        if old_row is None:
            return None
        if not self._can_replace_by_redirect(old_row, target):
            reason = f"it now redirects to a different page, {target.url}"
            if source.has_temporary_redirect:
                return ReadFailure(old_row.url, "failed", "leads-elsewhere", reason, source.origin)
            return ReadFailure(old_row.url, "gone", "leads-elsewhere", reason, source.origin)
        if not source.has_temporary_redirect:
            return None
        site = source.site if self._policy.should_override_site else old_row.site
        return target._replace(source=replace(source, url=old_row.url, aliases=(), site=site))

    def _plan_alias(self, alias_url: str, target: FingerprintedPage) -> None:
        """Record that `alias_url` redirects to `target`, and merge a page that is stored under it into `target`."""
        plan = self._plan
        alias_row = plan.get_current_row(alias_url)
        target_row = plan.get_current_row(target.url)
        if alias_row and (target.source.has_temporary_redirect or not self._can_replace_by_redirect(alias_row, target)):
            return
        plan.new_aliases[alias_url] = target.url
        if alias_row is None or target_row is None:
            return
        if alias_row.digest_prefix != target_row.digest_prefix:
            self._save_version(alias_row)
        first_seen_at = min(target_row.first_seen_at, alias_row.first_seen_at)
        plan.planned_rows[target.url] = target_row._replace(first_seen_at=first_seen_at)
        plan.planned_rows.pop(alias_url, None)
        plan.moved_urls[alias_url] = target.url
        # Redirects to `alias_url` that were planned earlier in this batch now end at the new target.
        for redirects in (plan.new_aliases, plan.moved_urls):
            redirects.update({url: target.url for url, target_url in redirects.items() if target_url == alias_url})

    def _can_replace_by_redirect(self, old_row: PageRow, target: FingerprintedPage) -> bool:
        """Return whether `target` is the same article as `old_row`, or the policy replaces pages regardless."""
        if self._policy.should_replace:
            return True
        difference = self._compute_difference(old_row, target)
        return difference is None or (difference.is_edit and not difference.is_placeholder)

    def _plan_not_modified(self, item: NotModified) -> Outcome:
        plan = self._plan
        target_url = plan.stored_aliases.get(item.url, item.url)
        old_row = plan.get_current_row(item.url) or plan.get_current_row(target_url)
        if old_row and (old_row.is_fetched or old_row.gone_at):
            plan.planned_rows[old_row.url] = old_row._replace(
                checked_at=plan.current_time if old_row.is_fetched else old_row.checked_at,
                gone_at=None,
                change_token=item.change_token or old_row.change_token,
            )
        if old_row and old_row.is_fetched:
            plan.fetch_options[old_row.url] = self._policy.fetch_options
        self._clear_failure(item.url)
        return Outcome(item.url, "unchanged")

    def _plan_failure(self, failure: ReadFailure) -> Outcome:
        """Plan the changes for a page that could not be read. Its stored text is never deleted."""
        plan = self._plan
        url = failure.url
        old_row = plan.get_current_row(url)
        if old_row and old_row.is_fetched and failure.code in PLACEHOLDER_ERROR_CODES and failure.status != "gone":
            failure = self._classify_placeholder_failure(failure, old_row)
        is_gone = failure.status == "gone"
        if old_row and (old_row.is_fetched or is_gone):
            gone_at = old_row.gone_at or (plan.current_time if is_gone else None)
            plan.planned_rows[url] = old_row._replace(checked_at=plan.current_time, gone_at=gone_at)

        is_retryable_source = is_http_url(url) or failure.code == "unmounted"
        # A stored page that is gone is tracked by its `gone_at`, not as a failure.
        needs_retry = failure.status == "failed" or (is_gone and old_row is None)
        if is_retryable_source and needs_retry:
            plan.failures[url] = failure
            if old_row is None:
                plan.fetch_options[url] = self._policy.fetch_options
        elif is_http_url(url):
            self._clear_failure(url)
        return self._build_failure_outcome(failure, old_row)

    def _classify_placeholder_failure(self, failure: ReadFailure, old_row: PageRow) -> ReadFailure:
        """Return `failure` with the status "gone" if the placeholder has persisted, and "failed" otherwise."""
        stored_failure = self._stored_failures.get(failure.url)
        is_persistent = (
            stored_failure is not None
            and stored_failure.code == failure.code
            and is_failure_persistent(stored_failure, self._plan.current_time)
        )
        if old_row.gone_at or is_persistent:
            return replace(failure, status="gone", reason=f"for a month now, {failure.reason}")
        return replace(failure, status="failed")

    def _build_failure_outcome(self, failure: ReadFailure, old_row: PageRow | None) -> Outcome:
        if old_row is None:
            return failure.outcome
        reason = f"{failure.reason}; {TEXT_RETAINED_MESSAGE}"
        if failure.status != "gone":
            return replace(failure.outcome, reason=reason)
        if self._policy.is_sync_run:
            return Outcome(failure.url, "unchanged" if old_row.gone_at else "gone", reason, failure.code)
        return replace(failure.outcome, reason=f"{reason}, and marked as gone")

    def _clear_failure(self, url: str) -> None:
        self._plan.failures.pop(url, None)
        if url in self._stored_failures:
            self._plan.recovered_urls.add(url)

    def _save_version(self, old_row: PageRow) -> None:
        """Keep the text of `old_row` as an earlier version of its page."""
        text = self._load_text(old_row)
        if text is None:
            return
        version = VersionRow(
            title=text.title,
            term_count=text.term_count,
            compressed_text=text.compressed_text,
            published=old_row.published,
            first_seen_at=old_row.first_seen_at,
            stored_at=old_row.stored_at,
            replaced_at=self._plan.current_time,
        )
        self._plan.new_versions.append((old_row.url, version))

    def _load_latest_version(self, url: str) -> Document | None:
        """Return the text that the page at `url` had before its stored one, or None if there is no intact one."""
        page_versions = versions.get_versions_by_url(self._transaction, [url]).get(url)
        try:
            return page_versions[-1].to_document() if page_versions else None
        except StoreError:
            return None

    def _compute_difference(self, old_row: PageRow, page: FingerprintedPage) -> TextDifference | None:
        """Compare two texts. Return None if they are equal, or the stored one is damaged and needs no protection."""
        if old_row.digest_prefix == compute_digest_prefix(page.fingerprint.digest):
            return None
        old_text = self._load_text(old_row)
        if old_text is None:
            return None
        try:
            return TextDifference.from_documents(old_text.to_document(), page.fingerprint.to_document())
        except StoreError:
            return None

    def _load_text(self, row: PageRow) -> TextRow | TextFingerprint | None:
        """Return the text of `row`, which may be stored or only planned, or None if it is missing."""
        if row.text_id == UNASSIGNED_TEXT_ID:
            return self._plan.pages_with_new_text[row.url].fingerprint
        text_rows = texts.get_texts_by_id(self._transaction, [row.text_id])
        return text_rows[0] if text_rows else None
