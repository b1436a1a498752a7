# These run in the environment that `make test` makes, so they have the same versions as CI.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --fix --force-exclude
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format --force-exclude
        language: system
        types: [python]
      - id: reference
        name: generated references
        entry: .venv/bin/python scripts/write_reference.py
        language: system
        files: ^(yolocli|scripts)/
        pass_filenames: false
