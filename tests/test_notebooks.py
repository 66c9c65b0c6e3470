"""What a notebook shows of results."""

from dataclasses import replace
from html import escape

import numpy as np
import pandas as pd
from helpers import quick, short_runs

from sksgld import SGLDClassifier

pytestmark = short_runs
TAG = "<script>alert('$1 & $2')</script>"


def test_the_report_leads_with_what_to_do_and_escapes_names(data):
    X = pd.DataFrame(data[0], columns=[TAG, "b", "c"])
    report = replace(quick().fit(X, data[1]).diagnostics_, problems=(f"Drop {TAG}.",))
    assert report.summary().splitlines()[1].split(maxsplit=2) == ["to", "do", f"Drop {TAG}."]
    html = report._repr_html_()
    assert "<script" not in html
    assert html.index(escape(f"Drop {TAG}.")) < html.index("columns") < html.index("R-hat")
    assert replace(report, problems=()).summary().startswith("Nothing to change")


def test_a_result_names_its_classes_and_shows_its_first_rows(data):
    X = pd.DataFrame(data[0], index=[f"<b>row {i}</b>" for i in range(80)])
    uq = quick(SGLDClassifier).fit(X, np.where(data[1] > 0, TAG, "good")).predict_uq(X)
    assert uq.classes == [TAG, "good"]
    html = uq._repr_html_()
    assert "<script" not in html
    assert "probs_good" in html
    assert f"{uq.probs[4, 1]:.4g}" in html
    assert escape("<b>row 4</b>") in html
    assert "row 5" not in html
    regression = quick().fit(*data).predict_uq(data[0])
    assert regression.classes is None
    assert f"{regression.mean[0]:.4g}" in regression._repr_html_()
