"""Compare summaries with plain TextRank and with the lead of each article.

ROUGE is the F1 score over English words and Han characters, without stemming, averaged over a page's references.
The constants were tuned on the even-numbered articles. The odd-numbered ones are held out.
"""

import re
from collections import Counter, defaultdict

import numpy as np
from arguments import add_limit_argument, create_parser
from data import read_articles, read_records
from scipy import sparse
from sklearn.feature_extraction import DictVectorizer
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from simindex.text.sentences import has_terminal_punctuation, split_sentences
from simindex.text.summarizer import compute_textrank, summarize_text, summarize_with_similarity
from simindex.text.tokenizer import count_terms

TOKEN_PATTERN = re.compile(r"[\u3400-\u9fff]|[^\W_\u3400-\u9fff]+")
VOCABULARY_SIZE = 10_000
EMBEDDING_SIZE = 100
MAX_TITLE_LINE_COUNT = 3
SIMINDEX_METHOD = "simindex (TF-IDF)"
LEAD_METHOD = "  lead, same word count"


def tokenize_texts(*texts):
    return TOKEN_PATTERN.findall(" ".join(texts).lower())


def compute_lcs_length(first, second):
    """Return the length of the longest common subsequence, with each dynamic programming row as a bit vector."""
    position_masks = defaultdict(int)
    for position, token in enumerate(first):
        position_masks[token] |= 1 << position
    full_mask = (1 << len(first)) - 1
    row = full_mask
    for token in second:
        matches = row & position_masks[token]
        row = ((row + matches) | (row - matches)) & full_mask
    return len(first) - row.bit_count()


def compute_rouge(summary, references):
    """Return ROUGE-1 and ROUGE-L of the token list `summary`, averaged over the token lists `references`."""
    scores = []
    for reference in references:
        unigram_overlap = (Counter(summary) & Counter(reference)).total()
        lcs_length = compute_lcs_length(summary, reference)
        total_length = len(summary) + len(reference)
        scores.append([2 * unigram_overlap / total_length, 2 * lcs_length / total_length])
    return np.mean(scores, axis=0)


def summarize_with_plain_textrank(text, sentence_count):
    """Summarize with Mihalcea and Tarau's similarity: shared terms over the logarithms of the sentence lengths."""
    sentences = list(split_sentences(text))
    term_sets = [set(count_terms(sentence)) for sentence in sentences]
    similarities = [
        [len(first & second) / np.log((len(first) + 1) * (len(second) + 1) + 1) for second in term_sets]
        for first in term_sets
    ]
    top_indexes = np.argsort(-compute_textrank(np.array(similarities)), kind="stable")[:sentence_count]
    return [sentences[index] for index in sorted(top_indexes)]


def train_embedding_similarity(texts):
    """Return a function from sentences' term counts to their cosine matrix, using word vectors trained on `texts`.

    The vectors are the SVD of the positive PMI of terms that occur in the same sentence.
    """
    term_counts = [count_terms(sentence) for text in texts for sentence in split_sentences(text)]
    sentence_frequencies = dict(Counter(term for counts in term_counts for term in counts).most_common(VOCABULARY_SIZE))
    vectorizer = DictVectorizer().fit([sentence_frequencies])
    occurrences = vectorizer.transform(term_counts).sign()
    pmi = sparse.coo_array(occurrences.T @ occurrences)
    marginals = pmi.sum(axis=1)
    pmi.data = np.log(pmi.data * marginals.sum() / (marginals[pmi.row] * marginals[pmi.col])).clip(0)
    left_vectors, singular_values, _ = randomized_svd(pmi.tocsr(), EMBEDDING_SIZE, n_iter=2, random_state=0)
    idf = np.log(len(term_counts) / vectorizer.transform([sentence_frequencies]).toarray()[0])
    word_vectors = normalize(left_vectors * np.sqrt(singular_values))
    word_vectors = (word_vectors - word_vectors.mean(axis=0)) * idf[:, None]

    def compute_similarities(sentence_term_counts):
        sentence_vectors = normalize(vectorizer.transform(sentence_term_counts) @ word_vectors)
        similarities = sentence_vectors @ sentence_vectors.T
        np.fill_diagonal(similarities, 1)
        return similarities.clip(0)

    return compute_similarities


def strip_title(title, text):
    """Return `text` without the leading lines that contain `title`, which often also have a tag or a dateline."""
    normalized_title = "".join(tokenize_texts(title))
    lines = text.lstrip().split("\n")
    leading_lines = [
        line
        for line in lines[:MAX_TITLE_LINE_COUNT]
        if has_terminal_punctuation(line) or normalized_title not in "".join(tokenize_texts(line))
    ]
    return "\n".join(leading_lines + lines[MAX_TITLE_LINE_COUNT:]).removeprefix(title)


def read_examples(data_directory, limit):
    """Return pairs of a text and its tokenized reference summaries, by language. A Chinese reference is the title."""
    english_examples = [
        (page["text"], [tokenize_texts(summary) for summary in page["summaries"]])
        for page in read_records(data_directory / "summaries/writers-en.jsonl.xz", limit)
    ]
    chinese_examples = []
    for article in read_articles(data_directory, "zh", limit):
        if title := article.get("title"):
            text = strip_title(title, article["text"])
            if tokenize_texts(text):
                chinese_examples.append((text, [tokenize_texts(title)]))
    return {"en": english_examples, "zh": chinese_examples}


def evaluate_examples(name, examples, compute_similarities, sentence_count):
    scores_by_method = defaultdict(list)
    summary_bytes = 0
    for text, references in examples:
        summary = summarize_text("", text, sentence_count)
        summary_bytes += len("".join(summary).encode())
        text_tokens = tokenize_texts(text)
        summary_tokens = tokenize_texts(*summary)
        embedding_tokens = tokenize_texts(*summarize_with_similarity(compute_similarities, "", text, sentence_count))
        tokens_by_method = {
            SIMINDEX_METHOD: summary_tokens,
            LEAD_METHOD: text_tokens[: len(summary_tokens)],
            "  lead, same sentence count": tokenize_texts(*list(split_sentences(text))[: len(summary)]),
            "  plain TextRank, same sentence count": tokenize_texts(*summarize_with_plain_textrank(text, len(summary))),
            "with word vectors": embedding_tokens,
            "  lead, same word count as that": text_tokens[: len(embedding_tokens)],
        }
        for method, tokens in tokens_by_method.items():
            scores_by_method[method].append([*compute_rouge(tokens, references), len(tokens)])

    size_reduction = 1 - summary_bytes / sum(len(text.encode()) for text, _ in examples)
    print(f"\n{name}: {len(examples)} articles, {size_reduction:.0%} of the main text's bytes saved")
    for method, scores in scores_by_method.items():
        rouge_1, rouge_l, length = np.mean(scores, axis=0)
        print(f"{method:38} ROUGE-1 {rouge_1:.4f}  ROUGE-L {rouge_l:.4f}  length {length:.0f}")
    gains = np.subtract(scores_by_method[SIMINDEX_METHOD], scores_by_method[LEAD_METHOD])
    rouge_1_error, rouge_l_error, _ = gains.std(axis=0, ddof=1) / np.sqrt(len(examples))
    print(f"standard error of the gain over the lead: {rouge_1_error:.4f} and {rouge_l_error:.4f}")


def main():
    parser = create_parser(__doc__)
    parser.add_argument("--sentences", type=int, default=5, help="number of sentences in a summary")
    add_limit_argument(parser)
    arguments = parser.parse_args()
    for language, examples in read_examples(arguments.data_directory, arguments.limit).items():
        articles = read_articles(arguments.data_directory, language, arguments.limit)[::4]
        training_texts = [article["text"] for article in articles] + [text for text, _ in examples]
        compute_similarities = train_embedding_similarity(training_texts)
        evaluate_examples(f"{language}, tuning half", examples[::2], compute_similarities, arguments.sentences)
        evaluate_examples(f"{language}, held-out half", examples[1::2], compute_similarities, arguments.sentences)


if __name__ == "__main__":
    main()
