"""Fit the two logistic models of matching, and write simindex/matching/weights.py.

Usage: fit_weights.py DATA

It leaves out the third of each set that the benchmarks report on, and prints how each kind of pair fares in a
five-fold cross-validation of the rest.
"""

import json
import sys
import zlib
from collections import Counter
from pathlib import Path

import numpy as np
from benchmarks.data import article_pairs, is_held_out, records
from scipy.optimize import minimize
from scipy.special import expit

import simindex
from simindex import Coverage
from simindex.matching import templates
from simindex.matching.classifier import classify_full_copy
from simindex.matching.overlap import EMPTY_SHINGLES, MaskedDocument, OverlapFinder, ShingleOverlap
from simindex.matching.rewrites import extract_rewrite_features
from simindex.text.document import Document

TARGET = Path(__file__).parents[1] / "simindex/matching/weights.py"

# How much each kind of pair counts in all. For a negative one the right answer is no.
KINDS = {
    "TEMPLATE_WEIGHTS": {
        "form": 3, "template": 0.5,
        "same": -2.5, "copy": -1, "wire": -0.5, "simplified": -0.3, "polished": -0.7, "noisy": -0.2, "cut": -0.1,
        "light": -0.1, "spun": -0.5, "edited": -0.5, "brief": -0.7, "excerpt": -0.7, "digest": -0.3, "repost": -0.2,
    },
    "REWRITE_WEIGHTS": {
        "wire": 1, "polished": 2, "simplified": 0.2, "reworded": 0.5, "laundered": 0.5, "light": 0.1, "heavy": 0.1,
        "same": 0.4,
        "independent": -2, "patchwork": -1, "event": -6, "form": -5, "template": -0.3, "non": -0.7,
    },
}  # fmt: skip
# A weight keeps to the sign that its feature's meaning gives it, whatever quirks the data has.
SPEAK_FOR_A_COPY = {
    "log_shared_length",
    "lcs_ratio",
    "lcs_shared_ratio",
    "log_lcs_length",
    "aligned_stem_ratio",
    "monotonic_sentence_ratio",
    "length_ratio",
    "shared_run_density",
}
RIDGE = 0.001


def labelled_pairs(data):
    """Each one's kind, a key that related pairs share, and its two records."""
    for name, key, wanted in ("reuse", "id", "pages"), ("reposts", "url", "copies"):
        library, queries = (
            {row[key]: row for row in records(data / name / f"{part}.jsonl.xz")} for part in ("library", "queries")
        )
        for query, truth in json.loads((data / name / "truth.json").read_text()).items():
            if truth[wanted] and not is_held_out(group := truth[wanted][0] if name == "reuse" else query):
                yield from ((truth["kind"], group, queries[query], library[page]) for page in truth[wanted][:3])
    for name in "news", "clough-stevenson":
        for number, pair in enumerate(records(data / f"pairs/{name}.jsonl.xz")):
            if number % 3:
                yield pair["label"], pair["a"], {"text": pair["a"]}, {"text": pair["b"]}
    yield from ((label, a["text"], a, b) for label, a, b in article_pairs(data))


def examples(data):
    """For each model, the pairs that it has to decide."""
    found = {name: [] for name in KINDS}
    for kind, group, *both in labelled_pairs(data):
        a, b = (Document(page.title, page.text) for page in simindex.extract(both, jobs=1))
        overlap = OverlapFinder(a.tokens).find_overlap(b.tokens) or ShingleOverlap.create_empty(a.tokens, b.tokens)
        sides = (
            MaskedDocument(a, overlap.query_mask, EMPTY_SHINGLES),
            MaskedDocument(b, overlap.candidate_mask, EMPTY_SHINGLES),
        )
        shared = min(side.shared_length for side in sides)
        if classify_full_copy(shared, Coverage(*(side.coverage for side in sides))):
            found["TEMPLATE_WEIGHTS"].append((kind, group, templates.extract_template_features(*sides, shared)))
        elif follows := extract_rewrite_features(*sides, min_logit=-np.inf):
            found["REWRITE_WEIGHTS"].append((kind, group, follows.feature_values))
    return found


def fit(x, signed, signs):
    """Weighted logistic regression, with a ridge on the standardised weights. The first column is the bias."""
    mean, spread = np.append(0, x.mean(axis=0)[1:]), np.append(1, x.std(axis=0)[1:])
    x, ridge = (x - mean) / spread * np.sign(signed)[:, None], RIDGE * abs(signed).sum() * abs(signs)

    def loss(weights):
        margins = x @ weights
        value = abs(signed) @ np.logaddexp(0, -margins) + ridge @ weights**2 / 2
        return value, ridge * weights - x.T @ (abs(signed) * expit(-margins))

    bounds = [(0 if sign > 0 else None, 0 if sign < 0 else None) for sign in signs]
    weights = minimize(loss, np.zeros(len(signs)), jac=True, bounds=bounds).x / spread
    weights[0] -= weights @ mean
    return weights


def model(name, rows):
    kinds, groups, features = zip(*(row for row in rows if row[0] in KINDS[name]), strict=True)
    sizes, names = Counter(kinds), list(features[0])
    x = np.array([list(one.values()) for one in features])
    signed = np.array([KINDS[name][kind] / sizes[kind] for kind in kinds])
    signs = np.array([0] + [1 if (one in SPEAK_FOR_A_COPY) == (name == "REWRITE_WEIGHTS") else -1 for one in names[1:]])
    folds, said = np.array([zlib.adler32(group.encode()) % 5 for group in groups]), np.zeros(len(x), bool)
    for fold in range(5):
        said[folds == fold] = x[folds == fold] @ fit(x[folds != fold], signed[folds != fold], signs) > 0
    yes = Counter(np.array(kinds)[said])
    print(name, "is said of", ", ".join(f"{kind} {yes[kind]}/{sizes[kind]}" for kind in KINDS[name]))
    weights = zip(names, fit(x, signed, signs).round(2).tolist(), strict=True)
    return f"{name} = {{\n" + "".join(f'    "{one}": {weight},\n' for one, weight in weights if weight) + "}\n"


if __name__ == "__main__":
    models = [model(name, rows) for name, rows in examples(Path(sys.argv[1])).items()]
    TARGET.write_text("\n".join([TARGET.read_text().partition("\n")[0] + "\n", *models]))
