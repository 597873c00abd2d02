"""Compare topic classification with a linear SVM and a decision tree. An unclassified page counts as incorrect."""

from collections import defaultdict
from pydoc_data.topics import topics as python_manual
from typing import NamedTuple

import numpy as np
from arguments import create_parser
from data import read_records
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from simindex.text.tokenizer import count_terms
from simindex.topics.training import train_topic_model

FOREIGN_DATA_SETS = {"thucnews": "bbc", "sogou": "bbc", "bbc": "sogou"}
"""Maps each data set to one in another language."""
FOLD_COUNT = 4
MANUAL_EXCERPT_LENGTH = 2500


class Example(NamedTuple):
    """A labelled page, with its fields in the order that `train_topic_model` expects."""

    label: str
    term_counts: dict[str, int]
    url: str


def read_examples(data_directory, name, split):
    return [
        Example(page["label"], count_terms(page.get("title", ""), page["text"]), page.get("url", ""))
        for page in read_records(data_directory / f"topics/{name}-{split}.jsonl.xz")
    ]


def split_folds(examples):
    """Yield the training and test examples of each stratified cross-validation fold."""
    labels = [example.label for example in examples]
    splitter = StratifiedKFold(FOLD_COUNT, shuffle=True, random_state=0)
    for training_indexes, test_indexes in splitter.split(labels, labels):
        yield [examples[index] for index in training_indexes], [examples[index] for index in test_indexes]


def convert_indices_to_int32(matrix):
    """Convert the indices of the sparse `matrix`, because both baselines reject DictVectorizer's 64-bit indices."""
    matrix.indices = matrix.indices.astype(np.int32)
    matrix.indptr = matrix.indptr.astype(np.int32)
    return matrix


def predict_with_baseline(classifier, training_set, test_set):
    pipeline = make_pipeline(
        DictVectorizer(), TfidfTransformer(sublinear_tf=True), FunctionTransformer(convert_indices_to_int32), classifier
    )
    pipeline.fit([example.term_counts for example in training_set], [example.label for example in training_set])
    return pipeline.predict([example.term_counts for example in test_set])


def predict_topics(model, examples):
    """Return the topic of each of `examples`, or None where `model` assigns none."""
    return [model.classify_page(example.term_counts, example.url)[0] for example in examples]


def evaluate_split(training_set, test_set, foreign_set):
    """Return a boolean per page for each row of the result table: whether it is correct, or is unclassified."""
    labels = [example.label for example in test_set]
    model = train_topic_model(training_set)
    predictions = predict_topics(model, test_set)
    small_model_predictions = predict_topics(train_topic_model(training_set, 100), test_set)
    unseen_topic_predictions = []
    for label in model.topic_names:
        reduced_model = train_topic_model(example for example in training_set if example.label != label)
        unseen_topic_predictions += predict_topics(
            reduced_model, [example for example in test_set if example.label == label]
        )
    manual_set = [Example("", count_terms(text[:MANUAL_EXCERPT_LENGTH]), "") for text in python_manual.values()]
    decision_tree = DecisionTreeClassifier(criterion="entropy", random_state=0)
    return {
        "simindex": np.array(predictions) == labels,
        "simindex, 100 terms per topic": np.array(small_model_predictions) == labels,
        "linear SVM": predict_with_baseline(LinearSVC(random_state=0), training_set, test_set) == labels,
        "decision tree": predict_with_baseline(decision_tree, training_set, test_set) == labels,
        "unclassified: trained topics": [topic is None for topic in predictions],
        "unclassified: an untrained topic": [topic is None for topic in unseen_topic_predictions],
        "unclassified: the Python manual": [topic is None for topic in predict_topics(model, manual_set)],
        "unclassified: another language": [topic is None for topic in predict_topics(model, foreign_set)],
    }


def main():
    parser = create_parser(__doc__)
    parser.add_argument("--sets", nargs="+", choices=FOREIGN_DATA_SETS, default=list(FOREIGN_DATA_SETS))
    parser.add_argument(
        "--cross-validate", action="store_true", help="do not read the test splits; use this for tuning"
    )
    arguments = parser.parse_args()
    training_sets = {name: read_examples(arguments.data_directory, name, "train") for name in FOREIGN_DATA_SETS}
    for name in arguments.sets:
        if arguments.cross_validate:
            splits = split_folds(training_sets[name])
        else:
            splits = [(training_sets[name], read_examples(arguments.data_directory, name, "test"))]
        foreign_set = training_sets[FOREIGN_DATA_SETS[name]]
        outcomes_by_row = defaultdict(list)
        for training_set, test_set in splits:
            for row_name, outcomes in evaluate_split(training_set, test_set, foreign_set).items():
                outcomes_by_row[row_name].extend(outcomes)
        print(f"\n{name}: {len(outcomes_by_row['simindex'])} pages")
        for row_name, outcomes in outcomes_by_row.items():
            print(f"{row_name:36} {np.mean(outcomes):.4f}")


if __name__ == "__main__":
    main()
