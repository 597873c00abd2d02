"""The part of quality.py that evaluates plain texts: reused articles, excerpts and labelled pairs.

simindex must retrieve each page from all the articles, with its default settings. A peer only scores the listed pairs.
Its threshold accepts a tenth of the independent reports, or, on the news pairs, maximizes its F1.
"""

import functools
import json
import math
import random
from collections import Counter, defaultdict
from importlib.util import find_spec
from statistics import mean, quantiles

from composite_texts import embed_text, sample_passage, select_half, select_long_articles
from data import LANGUAGES, get_article_key, is_held_out, read_articles, read_natural_pairs, read_records
from peers import PEER_CLASSES

import simindex
from simindex.models.matches import FULL_COPY_RELATIONS
from simindex.text.tokenizer import count_terms

COPY_OR_REWRITE_RELATIONS = (*FULL_COPY_RELATIONS, "rewrite")
KINDS_EXCLUDED_FROM_MEAN = "wire-in-part", "independent"
EXCERPT_COUNT = 300
EXCERPT_WORD_COUNTS = 30, 12
MIN_EXCERPT_SOURCE_LENGTH = 800
PASSAGE_COUNT = 200
LONG_TEXT_ARTICLE_COUNT = 6
HALF_TEXT_KINDS = "polished", "reworded"
NATURAL_LABELS_BY_MEASURE = {
    "false": ("background", "template", "event", "unrelated"),
    "copy": ("copy",),
    "rewrite and passages": ("rewrite", "passages"),
    "quotation": ("quotation",),
}


def print_recall(name, detections):
    """Print the recall of `detections`, which maps (language, kind) to whether each pair was detected."""
    recalls = {category: mean(values) for category, values in sorted(detections.items())}
    mean_recall = mean(recall for (_, kind), recall in recalls.items() if kind not in KINDS_EXCLUDED_FROM_MEAN)
    details = ", ".join(f"{language} {kind} {recall:.2f}" for (language, kind), recall in recalls.items())
    print(f"{name:14} recall {mean_recall:.3f}: {details}", flush=True)


def evaluate_retrieval(index, queries, ground_truth):
    detections = defaultdict(list)
    false_positive_count = 0
    for result in index.query([{"id": key, "text": queries[key]} for key in ground_truth], top=0, jobs=1):
        expected = ground_truth[result.url]
        hit_urls = {hit.url for hit in result.hits if hit.relation != "partial" or expected["kind"] == "patchwork"}
        detections[expected["lang"], expected["kind"]] += [key in hit_urls for key in expected["pages"]]
        if any(hit.relation == "rewrite" and hit.url not in expected["pages"] for hit in result.hits):
            false_positive_count += 1
    print_recall("simindex", detections)
    print(f"{false_positive_count} of {len(ground_truth)} queries have a rewrite that is not in the ground truth")


def build_tfidf_scorer(library):
    """Return a function from a text to its TF-IDF unit vector, and one for the cosine of two vectors."""
    document_frequencies = Counter(term for text in library.values() for term in count_terms(text))

    def compute_vector(text):
        weights = {
            term: count * math.log(len(library) / (1 + document_frequencies[term]))
            for term, count in count_terms(text).items()
        }
        norm = math.sqrt(sum(weight**2 for weight in weights.values()))
        return {term: weight / norm for term, weight in weights.items()}

    def compute_cosine(first, second):
        return sum(first[term] * second[term] for term in first.keys() & second.keys())

    return compute_vector, compute_cosine


def build_scorers(library):
    """Return each peer's feature extractor and its scoring function for two feature sets, by name."""
    scorers = {}
    for name, peer_class in PEER_CLASSES.items():
        peer = peer_class()
        scorers[name] = peer.extract_features, peer.compute_score
    scorers["TF-IDF cosine"] = build_tfidf_scorer(library)
    if find_spec("unisim"):
        from unisim import TextSim

        model = TextSim(store_data=False, use_accelerator=False)
        scorers["RETSim"] = (lambda text: model.embed([text])[0], lambda first, second: float(first @ second))
    else:
        print("RETSim is skipped, because unisim is not installed")
    return {
        name: (functools.cache(extract_features), compute_score)
        for name, (extract_features, compute_score) in scorers.items()
    }


def evaluate_peers(library, queries, ground_truth, news_pairs):
    for name, (extract_features, compute_score) in build_scorers(library).items():
        scores_by_category = defaultdict(list)
        for key, expected in ground_truth.items():
            query_features = extract_features(queries[key])
            for page_key in expected["pages"]:
                score = compute_score(query_features, extract_features(library[page_key]))
                scores_by_category[expected["lang"], expected["kind"]].append(score)
        threshold = quantiles(scores_by_category["en", "independent"], n=10)[-1]
        print_recall(
            name, {category: [score > threshold for score in scores] for category, scores in scores_by_category.items()}
        )

        news_scores = [compute_score(extract_features(pair["a"]), extract_features(pair["b"])) for pair in news_pairs]
        best_f1 = max(compute_f1([score >= cutoff for score in news_scores], news_pairs) for cutoff in news_scores)
        print(f"{name:14} news pairs: F1 {best_f1:.3f}")


def evaluate_excerpts(index, articles, word_count):
    """Print the ratio of verbatim excerpts of `word_count` words that retrieve their source article."""
    rng = random.Random(word_count)
    long_articles = [article for article in articles if len(article["text"]) > MIN_EXCERPT_SOURCE_LENGTH]
    sources = rng.sample(long_articles, min(EXCERPT_COUNT, len(long_articles)))
    queries = [{"text": sample_passage(article["text"], rng, word_count)} for article in sources]
    recall = mean(
        get_article_key(article) in {hit.url for hit in result.hits}
        for article, result in zip(sources, index.query(queries, top=0, jobs=1), strict=True)
    )
    print(f"excerpts of {word_count} words: recall {recall:.3f}")


def find_hits(index, queries, page_keys):
    """Return, for each of `queries`, whether the page with the corresponding one of `page_keys` is a hit."""
    answers = index.query(queries, top=0, jobs=1)
    return [any(hit.url == key for hit in answer.hits) for answer, key in zip(answers, page_keys, strict=True)]


def evaluate_passages(index, articles_by_language):
    """Print the ratio of verbatim passages, each inside a long text of other articles, that retrieve their source."""
    for language, articles in articles_by_language.items():
        rng = random.Random(language)
        sources = rng.sample(articles, min(PASSAGE_COUNT, len(articles)))
        passages = [sample_passage(source["text"], rng) for source in sources]
        queries = [
            {"text": embed_text(text, articles, rng, article_count=LONG_TEXT_ARTICLE_COUNT)} for text in passages
        ]
        recall = mean(find_hits(index, queries, map(get_article_key, sources)))
        print(f"{language} passages inside a long text: recall {recall:.3f}")


def evaluate_half_texts(index, queries, ground_truth, articles_by_language):
    """Print how often a reworded text retrieves its source: whole, and as a half that is set between two articles."""
    rng = random.Random(0)
    for language, articles in articles_by_language.items():
        keys = [
            key for key, item in ground_truth.items() if item["lang"] == language and item["kind"] in HALF_TEXT_KINDS
        ]
        page_keys = [ground_truth[key]["pages"][0] for key in keys]
        whole_recall = mean(find_hits(index, [{"text": queries[key]} for key in keys], page_keys))
        halves = [{"text": embed_text(select_half(queries[key], rng), articles, rng)} for key in keys]
        half_recall = mean(find_hits(index, halves, page_keys))
        print(f"{language} reworded texts ({len(keys)}): recall {whole_recall:.3f} whole, {half_recall:.3f} as a half")


def evaluate_natural_pairs(index, pairs, articles):
    """Print, for each group of labels of pairs/natural.jsonl, in how many pairs the second article is a hit."""
    keys_by_id = {article["id"]: get_article_key(article) for article in articles}
    for measure, labels in NATURAL_LABELS_BY_MEASURE.items():
        selected_pairs = [pair for pair in pairs if pair["label"] in labels]
        detections = find_hits(
            index,
            [keys_by_id[pair["a_id"]] for pair in selected_pairs],
            [keys_by_id[pair["b_id"]] for pair in selected_pairs],
        )
        print(f"natural pairs, {measure}: {sum(detections)} of {len(detections)} ({mean(detections):.2f})")


def compute_f1(predictions, pairs):
    """Return the F1 score of the boolean `predictions` for the label "copy" of `pairs`."""
    is_copy = [pair["label"] == "copy" for pair in pairs]
    true_positive_count = sum(predicted and expected for predicted, expected in zip(predictions, is_copy, strict=True))
    return 2 * true_positive_count / (sum(predictions) + sum(is_copy))


def classify_pair(pair):
    return simindex.compare({"text": pair["a"]}, {"text": pair["b"]}).relation


def evaluate_news_pairs(pairs):
    relations = [classify_pair(pair) for pair in pairs]
    f1_score = compute_f1([relation in FULL_COPY_RELATIONS for relation in relations], pairs)
    negative_relations = [relation for relation, pair in zip(relations, pairs, strict=True) if pair["label"] != "copy"]
    false_positive_count = sum(relation in COPY_OR_REWRITE_RELATIONS for relation in negative_relations)
    print(
        f"news pairs: F1 {f1_score:.3f};"
        f" {false_positive_count} of the {len(negative_relations)} other pairs are classified as a copy or a rewrite"
    )


def evaluate_short_answers(pairs):
    total_counts = Counter(pair["label"] for pair in pairs)
    detected_counts = Counter(pair["label"] for pair in pairs if classify_pair(pair) in COPY_OR_REWRITE_RELATIONS)
    details = ", ".join(f"{label} {detected_counts[label]}/{count}" for label, count in total_counts.items())
    print(f"short answers classified as a copy or a rewrite: {details}")


def read_texts_by_id(path):
    return {row["id"]: row["text"] for row in read_records(path)}


def read_pairs(path, held_out):
    """Return every third pair if `held_out`, and else the other pairs."""
    return [pair for index, pair in enumerate(read_records(path)) if (index % 3 == 0) == held_out]


def evaluate_reuse(data_directory, location, *, held_out, with_peers, limit):
    """Evaluate on the held-out third of each set if `held_out`, and else on the other two thirds.

    An existing index at `location` is reused. `limit` applies only to the articles.
    """
    library_path = data_directory / "reuse/library.jsonl.xz"
    library = read_texts_by_id(library_path)
    queries = read_texts_by_id(data_directory / "reuse/queries.jsonl.xz")
    full_ground_truth = json.loads((data_directory / "reuse/truth.json").read_text())
    ground_truth = {
        key: expected for key, expected in full_ground_truth.items() if is_held_out(expected["pages"][0]) == held_out
    }
    articles_by_language = {language: read_articles(data_directory, language, limit) for language in LANGUAGES}
    articles = [article for language in LANGUAGES for article in articles_by_language[language]]
    hosts_by_language = {
        language: [article for article in select_long_articles(items) if is_held_out(article["id"]) == held_out]
        for language, items in articles_by_language.items()
    }
    with simindex.Index(location) as index:
        if not location.exists():
            index.add([library_path, *articles])
        evaluate_retrieval(index, queries, ground_truth)
        excerpt_sources = [article for article in articles if is_held_out(article["id"]) == held_out]
        for word_count in EXCERPT_WORD_COUNTS:
            evaluate_excerpts(index, excerpt_sources, word_count)
        if limit is None:
            evaluate_passages(index, hosts_by_language)
            evaluate_half_texts(index, queries, ground_truth, hosts_by_language)
            evaluate_natural_pairs(index, read_natural_pairs(data_directory, held_out=held_out), articles)
    texts = [*library.values(), *(article["text"] for article in articles)]
    text_bytes = sum(len(text.encode()) for text in texts)
    print(f"the file is {location.stat().st_size / text_bytes:.2f} times the {text_bytes / 1e6:.1f} MB of text")

    news_pairs = read_pairs(data_directory / "pairs/news.jsonl.xz", held_out)
    evaluate_news_pairs(news_pairs)
    evaluate_short_answers(read_pairs(data_directory / "pairs/clough-stevenson.jsonl.xz", held_out))
    if with_peers:
        evaluate_peers(library, queries, ground_truth, news_pairs)
