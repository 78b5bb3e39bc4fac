"""`make tutorial`: runs the tutorial, and stores it with its outputs."""

import tempfile

import nbclient
import nbformat

from tests.helpers import ROOT

if __name__ == "__main__":
    file = ROOT / "docs/tutorial.ipynb"
    notebook = nbformat.read(file, 4)
    metadata = dict(notebook.metadata)
    with tempfile.TemporaryDirectory() as folder:
        resources = {"metadata": {"path": folder}}
        nbclient.NotebookClient(
            notebook, resources=resources, record_timing=False, coalesce_streams=True
        ).execute()
    notebook.metadata = metadata
    for cell in notebook.cells:
        if "outputs" in cell:  # progress bars and warnings are of one machine
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
    nbformat.write(notebook, file)
