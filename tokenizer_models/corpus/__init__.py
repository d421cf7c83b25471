"""From files, texts or counts to distinct pretokens with their counts."""

from tokenizer_models.corpus.corpus import Corpus
from tokenizer_models.corpus.packed import Packed, pack
from tokenizer_models.corpus.patterns import DEFAULT_PATTERN, PATTERNS

__all__ = ["DEFAULT_PATTERN", "PATTERNS", "Corpus", "Packed", "pack"]
