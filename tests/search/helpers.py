"""Sample texts and query helpers for the search tests."""

import random
import tomllib

from tests.support.samples import DATA_DIRECTORY, generate_text, make_record

# For each story name: the "story", a "rewrite" of it, and an "independent" report of the same event.
STORIES = tomllib.loads((DATA_DIRECTORY / "rewrites.toml").read_text("utf-8"))
BRIDGE_STORY = STORIES["bridge"]["story"]
BRIDGE_REWRITE = STORIES["bridge"]["rewrite"]

WORDS_BY_TOPIC = {
    "farming": ["barley", "harvest", "tractor", "orchard", "meadow", "cattle", "plough", "seed"],
    "sailing": ["harbour", "ferry", "anchor", "tide", "mast", "keel", "voyage", "rudder"],
}


def make_topic_record(topic, seed, **fields):
    """Return a record whose text is a shuffle of words of `topic` and generated filler words."""
    rng = random.Random(f"{topic} {seed}")
    topic_words = rng.choices(WORDS_BY_TOPIC[topic], k=rng.randrange(10, 40))
    filler_text = generate_text((topic, seed), 10 * rng.randrange(3, 20))
    words = topic_words + filler_text.lower().replace(".", "").split()
    rng.shuffle(words)
    return make_record(f"{topic}/{seed}", " ".join(words), **fields)


def add_character_noise(text, seed, error_rate, alphabet):
    """Return `text` with deletions, and with substitutions and insertions from `alphabet`, at `error_rate`."""
    rng = random.Random(seed)
    output_parts = []
    for character in text:
        if rng.random() < error_rate:
            substitution = rng.choice(alphabet)
            insertion = character + rng.choice(alphabet)
            output_parts.append(rng.choice(["", substitution, insertion]))
        else:
            output_parts.append(character)
    return "".join(output_parts)


def slice_words(text, start, stop):
    return " ".join(text.split()[start:stop])


def query_text(index, text, **options):
    """Return the result of querying `index` for `text`, with no limit on the number of hits."""
    return next(index.query({"text": text}, top=0, **options))


def query_relations(index, text, **options):
    """Return the (URL, relation) of each hit for `text`, in rank order."""
    return [(hit.url, hit.relation) for hit in query_text(index, text, **options).hits]


def get_highlights(hit):
    return [hit.snippet[start:end] for start, end in hit.marks]
