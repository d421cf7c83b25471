"""Run the notebooks in place, all or those named: python notebooks/execute.py [NOTEBOOK...]"""

import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient

from tokenizer_models.files import write_file

for path in list(map(Path, sys.argv[1:])) or sorted(Path(__file__).parent.glob("*.ipynb")):
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, timeout=600, record_timing=False, coalesce_streams=True).execute()
    write_file(path, f"{nbformat.writes(notebook)}\n".encode())
    print(path.name)
