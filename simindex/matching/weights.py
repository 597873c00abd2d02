"""The weights of the two logistic models. `scripts/fit_weights.py` writes this file."""

TEMPLATE_WEIGHTS = {
    "bias": 11.92,
    "log_shared_length": -4.22,
    "unique_entity_ratio": 3.98,
    "unique_term_entity_ratio": 2.56,
    "max_unique_term_entity_ratio": 3.04,
    "max_unique_number_ratio": 0.95,
    "log_lead_proper_noun_count": 1.28,
    "log_lead_number_count": 0.03,
    "log_subject_frequency": 4.36,
    "log_proper_noun_frequency": 0.68,
    "log_conflict_count": 2.65,
    "conflict_density": 7.2,
}

REWRITE_WEIGHTS = {
    "bias": -6.59,
    "shared_run_density": 1.82,
    "verbatim_coverage": -7.32,
    "unique_entity_ratio": -4.65,
    "unique_entity_density": -15.56,
    "max_unique_term_entity_ratio": -1.94,
    "max_unique_number_ratio": -2.63,
    "log_lead_number_count": -1.55,
    "log_subject_frequency": -1.87,
    "lcs_ratio": 1.35,
    "lcs_shared_ratio": 5.46,
    "log_lcs_length": 0.98,
    "monotonic_sentence_ratio": 1.37,
}
