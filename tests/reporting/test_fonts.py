"""A report is legible or names the font that it needs, and `reproduce` needs no font."""

import io
import warnings

import pandas as pd
import pytest
from pypdf import PdfReader

import adaptrial as at
from adaptrial.reporting import fonts
from adaptrial.reporting.figures.style import as_png, canvas, styled
from tests.helpers import protocol

SCRIPT_CAPITAL = "\U0001d49c"  # which matplotlib's STIX has, and DejaVu Sans lacks
STIX = fonts.Font(fonts.SHIPPED / "STIXGeneral.ttf", "STIXGeneral")


def report_of(*arms):
    data = pd.DataFrame({"arm": arms * 10, "outcome": [0, 1, 1, 0] * 5})
    return at.progress(protocol(list(arms), [20]).replace(name=" ".join(arms)), data).report()


def drawn(text):
    @styled
    def draw():
        figure = canvas(0.4)
        figure.text(0.1, 0.3, text)
        return figure

    return draw()


def test_a_missing_font_is_named_and_html_needs_none(monkeypatch):
    monkeypatch.setattr(fonts, "_installed", list)
    report = report_of("偽薬", "ยาจริง")
    with pytest.raises(at.InputError, match="Install Noto Sans CJK and Noto Sans Thai"):
        report.render(".pdf")
    with pytest.raises(at.InputError, match="Install Noto Sans CJK, or"):
        as_png(drawn("偽薬"))
    assert "偽薬" in report.render(".html").decode()


def test_a_font_of_the_machine_is_used_and_reproduce_does_without(monkeypatch, tmp_path):
    monkeypatch.setattr(fonts, "_installed", lambda: [STIX])
    with warnings.catch_warnings(action="error"):  # matplotlib warns of a missing glyph
        drawn(SCRIPT_CAPITAL).savefig(io.BytesIO(), format="png")
    report_of(SCRIPT_CAPITAL, "B").bundle(tmp_path / "b.zip")
    monkeypatch.setattr(fonts, "_installed", list)
    found = at.reproduce(tmp_path / "b.zip")
    assert found.ok, found
    assert "its own fonts" in found.skipped[-1]


def test_the_machines_fonts_do_not_reach_a_pdf_that_needs_none(monkeypatch):
    import typst

    calls, compile_ = [], typst.compile
    monkeypatch.setattr(typst, "compile", lambda *a, **k: calls.append(k) or compile_(*a, **k))
    pdf = report_of("Łódź", "Москва ≥ 5").render(".pdf")
    assert (calls[0]["ignore_system_fonts"], calls[0]["font_paths"]) == (True, [fonts.SHIPPED])
    assert "Москва" in PdfReader(io.BytesIO(pdf)).pages[0].extract_text()
