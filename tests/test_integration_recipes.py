"""The Python examples of docs/integrations.md."""

import asyncio
import re
from pathlib import Path

import pytest
from langchain_core.runnables import RunnableLambda

PAGE = (Path(__file__).parents[1] / "docs/integrations.md").read_text(encoding="utf-8")


def run_example(heading):
    """Run the first example under `heading`, with its assertions, and return its variables."""
    code = re.search(rf"## {heading}\n.*?```python\n(.*?)```", PAGE, re.DOTALL)[1]
    variables = {"__name__": __name__}
    exec(code, variables)
    return variables


def test_data_frame_example_keeps_every_row():
    frame = run_example("Data frames")["with_topics"]
    assert frame.index.tolist() == ["T-1", "T-2", "T-3"] and frame.notna().all(axis=None)


def test_scikit_learn_example_fits_every_candidate():
    assert run_example("scikit-learn")["model"].cv_results_["mean_test_score"].min() > 0


@pytest.mark.filterwarnings("error")
def test_langchain_retriever_cites_passages_in_a_chain(tmp_path, build_index):
    padding = "Keep this leaflet for later reference. " * 12
    text = f"## Setup\n\nMount it. {padding}\n\n## Fuses\n\nReplace the blown fuse. {padding}"
    (tmp_path / "lamp.md").write_text(text)
    retriever = run_example("LangChain")["WebsomRetriever"](index=build_index(tmp_path))
    chain = retriever | RunnableLambda(lambda documents: documents[0])
    best = chain.invoke("blown fuse")
    assert (best.metadata["source"], best.metadata["heading"]) == ("lamp.md", "Fuses")
    assert "blown fuse" in best.page_content and "Mount" not in best.page_content
    assert asyncio.run(chain.ainvoke("blown fuse")) == chain.batch(["blown fuse"])[0] == best
    assert len(retriever.invoke("leaflet", k=1)) == 1
