"""Estimate the CPU time to embed every sentence of a library with a whole BERT model, from a sample of its pages.

That is what `--translations` would cost if it used sentence embeddings. Set OPENBLAS_NUM_THREADS=1.
"""

import json
import random
import time
from pathlib import Path

import numpy as np
from arguments import create_parser
from corpus import Corpus
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from simindex.text.sentences import split_sentences

COUNTED_PAGE_COUNT = 1000
EMBEDDED_SENTENCE_COUNT = 150


def run_model(weights, config, token_ids):
    """Return the mean-pooled output of the model for one sentence."""

    def apply_linear(states, name):
        return states @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def apply_layer_norm(states, name):
        states = (states - states.mean(-1, keepdims=True)) / states.std(-1, keepdims=True)
        return states * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    length = len(token_ids)
    states = (
        weights["embeddings.word_embeddings.weight"][token_ids] + weights["embeddings.token_type_embeddings.weight"][0]
    )
    states = apply_layer_norm(
        states + weights["embeddings.position_embeddings.weight"][:length], "embeddings.LayerNorm"
    )
    for layer_index in range(config["num_hidden_layers"]):
        layer = f"encoder.layer.{layer_index}"
        queries, keys, values = (
            apply_linear(states, f"{layer}.attention.self.{name}")
            .reshape(length, config["num_attention_heads"], -1)
            .swapaxes(0, 1)
            for name in ("query", "key", "value")
        )
        logits = queries @ keys.mT / keys.shape[-1] ** 0.5
        attention = np.exp(logits - logits.max(-1, keepdims=True))
        context = (attention / attention.sum(-1, keepdims=True) @ values).swapaxes(0, 1).reshape(length, -1)
        states += apply_linear(context, f"{layer}.attention.output.dense")
        states = apply_layer_norm(states, f"{layer}.attention.output.LayerNorm")
        hidden = apply_linear(states, f"{layer}.intermediate.dense")
        hidden *= (1 + np.tanh(hidden * (0.7978846 + 0.0356774 * hidden**2))) / 2  # GELU
        states = apply_layer_norm(states + apply_linear(hidden, f"{layer}.output.dense"), f"{layer}.output.LayerNorm")
    return states.mean(axis=0)


def main():
    parser = create_parser(__doc__)
    parser.add_argument("model_directory", type=Path, help="has config.json, tokenizer.json and model.safetensors")
    parser.add_argument("--pages", type=int, default=100_000, help="the size of the library")
    arguments = parser.parse_args()
    config = json.loads((arguments.model_directory / "config.json").read_text())
    weights = load_file(arguments.model_directory / "model.safetensors")
    tokenizer = Tokenizer.from_file(arguments.model_directory / "tokenizer.json").compile()
    pages = map(Corpus(arguments.data_directory).generate_page, range(COUNTED_PAGE_COUNT))
    sentences = [tokenizer.encode(sentence).ids for page in pages for sentence in split_sentences(page["text"])]
    sample = random.Random(0).sample(sentences, EMBEDDED_SENTENCE_COUNT)

    start_time = time.process_time()
    for token_ids in sample:
        run_model(weights, config, token_ids)
    tokens_per_second = sum(map(len, sample)) / (time.process_time() - start_time)
    token_count = sum(map(len, sentences)) * arguments.pages / COUNTED_PAGE_COUNT
    print(
        f"{tokens_per_second:,.0f} tokens per CPU second on {len(sample)} sentences; about {token_count:,.0f} tokens"
        f" in {arguments.pages:,} pages: an estimated {token_count / tokens_per_second / 3600:.0f} CPU hours"
    )


if __name__ == "__main__":
    main()
