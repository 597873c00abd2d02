"""Training of a topic model from labelled pages, and classification of pages with it."""

import pickle
import random
import subprocess
import sys
from math import hypot, log

import pytest

from simindex.errors import UsageError
from simindex.text.tokenizer import count_terms
from simindex.topics.csv_file import format_topics_csv, parse_topics_csv
from simindex.topics.model import Topic, TopicModel, parse_news_sections
from simindex.topics.training import train_topic_model

SPORTS = "体育"
FINANCE = "财经"
HEALTH = "健康"
WORDS_BY_TOPIC = {
    SPORTS: "比赛 球队 冠军 教练 进球 联赛 球员 决赛 nba",
    FINANCE: "股票 基金 银行 利率 投资 市场 债券 上涨 gdp",
    HEALTH: "医院 医生 患者 治疗 药物 手术 症状 疾病 dna",
}
SECTIONS_BY_TOPIC = {SPORTS: "ty", FINANCE: "cj", HEALTH: "jk"}
COMMON_WORDS = "今天 记者 表示 认为 北京 时间 问题 情况"
TRAINING_SEED = 1
EVALUATION_SEED = 2

CARS_MODEL = TopicModel((Topic("cars", {"car": 3, "boat": -4}, synonyms={"auto": "car"}),))


def generate_examples(seed, pages_per_topic=20):
    """Yield the label, term frequencies and URL of `pages_per_topic` random pages for each topic."""
    rng = random.Random(seed)
    for label, topic_words in WORDS_BY_TOPIC.items():
        for number in range(pages_per_topic):
            words = rng.choices(topic_words.split(), k=8) + rng.choices(COMMON_WORDS.split(), k=12)
            url = f"https://news.example.com/{SECTIONS_BY_TOPIC[label]}/2024/03-30/{number}.html"
            yield label, count_terms(" ".join(words)), url


def predict_topic(model, term_frequencies, url=""):
    topic_name, _cosine = model.classify_page(term_frequencies, url)
    return topic_name


@pytest.fixture(scope="module")
def model():
    return train_topic_model(generate_examples(TRAINING_SEED))


def test_classify_page_assigns_topic_to_unseen_pages(model):
    for label, term_frequencies, _ in generate_examples(EVALUATION_SEED):
        assert predict_topic(model, term_frequencies) == label


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Это текст на другом языке",
        "今天 记者 表示 火山 喷发 岩浆 地质 岛屿 熔岩 山顶 烟尘 地壳",
        "NBA NBA NBA fans queued outside shops hoping tickets might become cheaper during winter sales",
    ],
    ids=["empty", "russian", "other-subject", "english-with-topic-word"],
)
def test_classify_page_assigns_no_topic_to_other_subject_or_language(model, text):
    assert predict_topic(model, count_terms(text)) is None


@pytest.mark.parametrize(
    "term_frequencies", [{"car": 3, "road": 1}, {"car": 1, "auto": 2, "road": 1}], ids=["word", "synonym"]
)
def test_classify_page_computes_exact_cosine(term_frequencies):
    # The topic's vector is (car: 3, boat: -4), and the page's is (car: 1 + ln 3, road: 1).
    car_weight = 1 + log(3)
    expected_cosine = 3 * car_weight / (hypot(3, -4) * hypot(car_weight, 1))

    topic_name, cosine = CARS_MODEL.classify_page(term_frequencies)

    assert topic_name == "cars"
    assert cosine == pytest.approx(expected_cosine)


def test_classify_page_returns_negative_cosine_without_topic():
    topic_name, cosine = CARS_MODEL.classify_page({"boat": 1})

    assert topic_name is None
    assert cosine == pytest.approx(-0.8)


@pytest.mark.parametrize(("section", "expected_topic"), [("ty", SPORTS), ("cj", FINANCE)])
def test_classify_page_breaks_near_tie_by_url_section(model, section, expected_topic):
    ambiguous_terms = count_terms("球队 教练 股票 银行")

    assert predict_topic(model, ambiguous_terms, f"https://example.com/{section}/2024/05/a") == expected_topic


def test_classify_page_prefers_clear_terms_to_url_section(model):
    finance_terms = count_terms("股票 银行 基金")

    assert predict_topic(model, finance_terms, "https://example.com/ty/2024/05/a") == FINANCE


def test_classify_page_does_not_import_scipy():
    program = """
import sys
from simindex.topics.csv_file import parse_topics_csv

model = parse_topics_csv("topic,word,weight\\npets,cat,1")
print(model.classify_page({"cat": 1})[0])
print("scipy" in sys.modules)
"""

    topic_name, is_scipy_imported = subprocess.check_output([sys.executable, "-c", program], text=True).split()

    assert topic_name == "pets"
    assert is_scipy_imported == "False"


def test_training_is_deterministic(model):
    assert train_topic_model(generate_examples(TRAINING_SEED)) == model


def test_training_learns_url_sections(model):
    assert model.topics[0].sections == {"ty", SPORTS}


def test_training_supports_two_scripts_in_one_topic():
    english_terms = count_terms("NBA fans queued outside shops hoping tickets might become cheaper during winter")
    english_examples = [(SPORTS, english_terms, "")] * 3

    model = train_topic_model([*generate_examples(TRAINING_SEED), *english_examples])

    assert predict_topic(model, english_terms) == SPORTS


def test_training_limits_terms_per_topic():
    model = train_topic_model(generate_examples(TRAINING_SEED), max_term_count=4)

    assert [len(topic.weights) for topic in model.topics] == [4, 4, 4]


def test_training_uses_none_label_as_negative_examples():
    model = train_topic_model(
        (label if label == SPORTS else "None", term_frequencies, url)
        for label, term_frequencies, url in generate_examples(TRAINING_SEED)
    )

    assert model.topic_names == [SPORTS]
    examples = generate_examples(EVALUATION_SEED, pages_per_topic=1)
    assert [predict_topic(model, term_frequencies) for _, term_frequencies, _ in examples] == [SPORTS, None, None]


def test_training_normalizes_labels_and_accepts_single_example():
    model = train_topic_model([("Pets", {"cat": 2}, ""), ("cars", {"tyre": 1}, ""), (" pets", {"dog": 1}, "")])

    assert predict_topic(model, {"dog": 1}) == "Pets"
    assert predict_topic(model, {"tyre": 1}) == "cars"
    assert predict_topic(model, {"sky": 1}) is None


@pytest.mark.parametrize(
    ("examples", "expected_message"),
    [
        ([], "two topics"),
        ([("a", {"cat": 1}, "")], "two topics"),
        ([(" ", {"cat": 1}, "")], "label is empty"),
        ([("a", {"cat": 1}, ""), ("b", {}, "")], "b: none of this topic's pages"),
        ([("a", {"1": 1}, ""), ("b", {"2": 1}, "")], "no words to learn"),
        ([("a", {"cat": 1}, ""), ("b", {"cat": 1}, "")], "distinguishes this topic's pages"),
        ([(str(number), {"cat": 1}, "") for number in range(300)], "more than 200 topics"),
    ],
)
def test_training_rejects_unusable_examples(examples, expected_message):
    with pytest.raises(UsageError, match=expected_message):
        train_topic_model(examples)


@pytest.mark.parametrize(
    ("serialize", "deserialize"),
    [(format_topics_csv, parse_topics_csv), (pickle.dumps, pickle.loads), (TopicModel.to_json, TopicModel.from_json)],
    ids=["csv", "pickle", "json"],
)
def test_model_round_trips_through_serialization(model, serialize, deserialize):
    assert deserialize(serialize(model)) == model


@pytest.mark.parametrize(
    ("url", "expected_sections"),
    [
        ("https://www.example.com/cj/2020/03-30/9142329.shtml", ["cj"]),
        ("http://sports.example.com.cn/nba/2024-01-05/doc-abc.shtml", ["sports", "nba"]),
        ("https://example.co.uk/Football/2024/jan/05/a-late-goal", ["football"]),
        ("https://example.cn/%E4%BD%93%E8%82%B2/202401/t20240105_1.html", ["体育"]),
        ("https://example.com/sports/rules.html", []),
        ("https://example.com/sports/9920240105.html", []),
        ("https://example.com/2024/01/05/my-holiday/", []),
        ("file:///home/sports/2024-01-05/a.html", []),
        ("http://[broken", []),
    ],
)
def test_parse_news_sections_returns_sections_before_date(url, expected_sections):
    assert parse_news_sections(url) == expected_sections
