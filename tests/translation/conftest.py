"""Fixtures for the translation tests. All use the real model, which is prepared once in the user's cache."""

from importlib.util import find_spec

import pytest

from simindex.translation.model import load_model
from tests.conftest import require_dependency
from tests.support.samples import generate_chinese_text, generate_text
from tests.translation.samples import CHINESE_SAME_EVENT_REPORT, CHINESE_STORY, ENGLISH_OTHER_STORY


@pytest.fixture(scope="session", autouse=True)
def required_extra():
    require_dependency(find_spec("tokenizers"), "the extra `translation`")


@pytest.fixture(scope="session")
def model():
    return load_model()


@pytest.fixture
def library_index(index, model):
    """An index with the Chinese story as "zh", among texts that are not its translations."""
    texts_by_id = {"zh": CHINESE_STORY, "same-event": CHINESE_SAME_EVENT_REPORT, "other": ENGLISH_OTHER_STORY}
    for seed in range(5):
        texts_by_id |= {f"en{seed}": generate_text(seed, 100), f"zh{seed}": generate_chinese_text(seed, 200)}
    index.add([{"id": key, "text": text} for key, text in texts_by_id.items()])
    return index
