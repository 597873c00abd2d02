"""Normalization of regional spellings and of homoglyphs."""

import pytest

from simindex.text.normalization import normalize_batch, normalize_text


@pytest.mark.parametrize(
    ("text", "expected_text"),
    [
        ("她看著名單，顯得很著急", "她看着名单,显得很着急"),
        ("著名作家的著作效果顯著", "著名作家的著作效果显著"),
        ("原著效果显著，他笑著说什么", "原著效果显著,他笑着说什么"),
        ("тнe вaкer мade тнicк вread", "the baker made thick bread"),
        ("τhe κiηg", "the king"),
        ("этот koт живёт в большom дomе", "этот кот живет в большом доме"),
    ],
)
def test_normalization_maps_variants_to_one_form(text, expected_text):
    assert str(normalize_text(text)) == expected_text
    assert str(normalize_batch([text])[0]) == f"{expected_text}\n"
