"""`python -m tokenizer_models` is the command line."""

from tokenizer_models.cli import main

if __name__ == "__main__":
    main()
