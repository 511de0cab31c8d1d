"""One varied report, read as a person would read it: on a screen, on a phone, on paper and in LaTeX."""

import json
import re
import shlex
import shutil
import subprocess
from random import Random

import pandas as pd
import pytest
from conftest import Sweeplab
from made_up import rows_of

from pipeline import generate, reduce
from pipeline.analysis.checks import run_checks
from pipeline.analysis.render.page import TERMS, render_report
from pipeline.analysis.render.tables import Table
from pipeline.analysis.sections import instances, outcomes

ODD_NAME = "<img src=x>&$_é€ #1"
needs_latex = pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs pdflatex and pdftotext"
)


def make_report(folder):
    sweeplab = Sweeplab(folder)
    (folder / f"{ODD_NAME}.cnf").write_text("p cnf 3 3\n1 2 0\n-1 3 0\n2 3 -1 0\n")
    sweeplab.run(
        "name='<script>document.title=1</script>'",
        "generator=kcnf,perturbed,files",
        "generators.files.glob=*.cnf",
        "generators.kcnf={variables:[6,12,24],ratio:[2,4,7]}",
        "generators.perturbed.density=0.1,0.2,0.3",
        "layout=paper,compact",
        "backend=cadical,glucose,faulty",
        "backends.faulty.fault=raise,deny",
        "limits.max_cells=8e5",
        "samples=2",
        "report=true",
        status=1,
    )
    return sweeplab


def latex_faults(folder, tables):
    """Typeset the tables in an article, and return pdfLaTeX's errors and warnings."""
    body = "\n\\clearpage\n".join(f"\\input{{{table}}}" for table in tables)
    preamble = "\\documentclass{article}\\usepackage{booktabs}\n"
    (folder / "paper.tex").write_text(f"{preamble}\\begin{{document}}\n{body}\n\\end{{document}}\n")
    command = ["pdflatex", "-interaction=nonstopmode", "-no-shell-escape", "paper.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert (folder / "paper.pdf").exists(), done.stdout
    return re.findall(r"^(?:!|Overfull|Missing character).*", (folder / "paper.log").read_text("latin-1"), re.M)


@needs_latex
@pytest.mark.long
def test_a_report_works_in_a_browser_in_print_and_in_latex(tmp_path, page):
    """This is one test because the run takes longer than all the checks on its report."""
    sweeplab, report = make_report(tmp_path), tmp_path / "out/report"
    page.goto((report / "report.html").rename(tmp_path / "moved.html").as_uri())
    check_findings_and_definitions(page, report)
    check_failures(page, sweeplab)
    check_table_of_instances(page, sweeplab, report)
    check_points_link_to_rows(page)
    check_phone_needs_no_sideways_scroll(page)
    check_print_loses_no_column(page, tmp_path)
    assert latex_faults(tmp_path, sorted(report.glob("tables/*.tex"))) == []


def check_findings_and_definitions(page, report):
    assert page.title() == "sweeplab: <script>document.title=1</script>"
    opening = page.inner_text("#verdict")
    assert opening.startswith("FAIL. The run is complete") and "Minesweeper is Difficult Indeed" in opening
    assert "No conclusion is drawn" in opening and "On presolved compact boards" not in opening
    sections = page.eval_on_selector_all("section", "all => all.map(one => one.id)")
    tables, figures = (
        {"overhead", "par2", "growth", "stages", "frontier"},
        {"cactus", "pairwise", "phase_ratio", "scaling_solve"},
    )
    assert sections[0] == "failures" and sections[-1] == "provenance" and tables | figures <= set(sections)
    assert all((report / f"tables/{name}.{kind}").stat().st_size for name in tables for kind in ("csv", "tex", "md"))
    assert all((report / f"figures/{name}.pdf").read_bytes().startswith(b"%PDF") for name in figures)
    assert "no trial used backend=decomposition" in page.inner_text("#absent")
    defined = set(re.findall(r"\w+", page.inner_text("#overhead .terms")))
    formulas = pd.read_csv(report / "tables/overhead.csv")
    assert set(re.findall(r"[A-Za-z_]+", " ".join(formulas["quantity"] + " " + formulas["formula"]))) - defined <= {
        "at"
    }
    assert formulas.iloc[-1][["matching", "within the bound"]].isna().tolist() == [True, False]
    assert page.locator("img[alt$='within the bound']").count() == 1


def check_failures(page, sweeplab):
    groups = page.locator("#failures summary").all_inner_texts()
    assert any("pass verification" in group for group in groups) and any(
        "=cmd|<b>&_$oops$" in group for group in groups
    )
    crash = page.locator("#failures details", has_text="without a crash").locator(".failure").first
    traceback, command = crash.locator("pre").all_inner_texts()
    assert "faulty fault=raise" in crash.inner_text() and re.search(r'\n  File ".*faulty.py", line \d+', traceback)
    assert "FAIL trials run without a crash" in sweeplab.in_process(*shlex.split(command)[1:], status=1).out


def check_table_of_instances(page, sweeplab, report):
    table, rows = pd.read_csv(report / "tables/instances.csv"), page.locator("#instances tbody tr:visible")
    assert rows.count() == len(table) == 25 and ODD_NAME in rows.first.inner_text()
    refused = table[table["paper cells are"] == "predicted"].iloc[0]
    assert refused["name"] == "kcnf ratio=7.0 variables=24"
    assert refused["paper cells"] == reduce(generate("kcnf", variables=24, ratio=7)).board.cells.size

    heading = page.locator("#instances th", has_text="compact cells")
    heading.click()
    heading.locator("button").press("Enter")
    place = heading.evaluate("cell => cell.cellIndex")
    cells = [row.locator("td").nth(place).inner_text().replace(",", "") for row in rows.all()]
    assert cells == [f"{n:.0f}" for n in sorted(table["compact cells"].dropna(), reverse=True)] + [""] * 6
    page.select_option("#instances select", "timeouts")
    assert rows.count() == 2
    page.select_option("#instances select", "")
    page.fill("#instances input", "PERTURBED #1")
    assert rows.count() == 3
    rows.first.locator("td[data-trial]").first.click()
    replayed = json.loads(sweeplab.in_process(*shlex.split(page.inner_text("#trial code"))[1:], "--json").out)
    assert rows.first.locator("td[data-trial] b").first.inner_text() == replayed["answer"][1]


def check_points_link_to_rows(page):
    for section in ("layout_areas", "cactus", "pairwise", "scaling"):
        figure = page.locator(f"#{section} figure[data-points]").first
        x, y, subject = max(json.loads(figure.get_attribute("data-points")), key=lambda point: (-point[1], point[0]))
        box = figure.bounding_box()
        place = {"x": box["width"] * x / 1000, "y": box["height"] * y / 1000}
        assert figure.locator("img").evaluate(IS_DARK_PIXEL, [x, y]), section
        figure.hover(position=place)
        named = page.inner_text(".tip")
        figure.click(position=place)
        assert page.inner_text("tr.chosen td") == named and page.locator("tr.chosen").is_visible()
        if section == "layout_areas":
            assert page.get_attribute("tr.chosen", "id") == f"row{subject}" and "variables=24" in named


IS_DARK_PIXEL = """(image, [x, y]) => {
    const canvas = document.createElement("canvas");
    [canvas.width, canvas.height] = [image.naturalWidth, image.naturalHeight];
    const context = canvas.getContext("2d");
    context.drawImage(image, 0, 0);
    return Math.min(...context.getImageData(x * canvas.width / 1000, y * canvas.height / 1000, 1, 1).data) < 225;
}"""


def check_phone_needs_no_sideways_scroll(page):
    page.set_viewport_size({"width": 360, "height": 700})
    page.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    # A panel is drawn 3.6 inches wide, so at this width its smallest type, of 8.5 pt, is 11 pixels.
    assert page.evaluate("[...document.images].every(image => image.naturalWidth < 620 && image.width > 335)")


def check_print_loses_no_column(page, folder):
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 688, "height": 900})  # A4, less its margins
    overflowing = "[...document.querySelectorAll('th, td, img')].filter(one => one.getBoundingClientRect().right > 689)"
    assert page.evaluate(f"{overflowing}.map(one => one.closest('section').id)") == []
    page.pdf(path=folder / "printed.pdf", prefer_css_page_size=True)
    text = subprocess.run(["pdftotext", folder / "printed.pdf", "-"], capture_output=True, text=True).stdout
    assert "counterexample" in "".join(text.split()) and "sweeplab replay" in text


@needs_latex
def test_any_table_fits_an_article(tmp_path):
    random, tables = Random(66), []
    alphabets = ["WM", "il. ", "abc def ", "0123456789", "\\{}$&#^_~%<>|\"[*-'`!?", "éßÆ€漢\U0001f4a3", "@+=/ABC "]

    def text(longest):
        return "".join(random.choices(random.choice(alphabets), k=random.randint(1, longest)))

    for number in range(20):
        rows, frame = random.choice([1, 3, 60]), {}
        for column in range(random.randint(1, 12)):
            longest, is_text = random.choice([4, 12, 40, 400]), random.random() < 0.6
            cells = [text(longest) if is_text else random.lognormvariate(0, 9) for _ in range(rows)]
            frame[f"{column} {text(random.choice([5, 60]))}"] = cells
        tables.append(tmp_path / f"t{number}.tex")
        tables[-1].write_text(Table("t", "", "", pd.DataFrame(frame), keys=random.randint(1, 4)).latex())
    assert latex_faults(tmp_path, tables) == []


def test_many_failures_of_one_kind_hide_none_of_another():
    def crash(message):
        return {}, [{"termination": "crash", "answer": "unknown", "error": message}]

    wrong = [({}, [{"verified": False, "error": f"cell [{n}, 2] is wrong"}]) for n in range(60)]
    rows = rows_of(*wrong, *(crash(f"KeyError: {n}\n  File") for n in range(60)), crash("signal 11"))
    groups = outcomes.group_failures(outcomes.failures_table(rows, run_checks(rows)))
    assert [(group.message, len(group.rows)) for group in groups] == [
        ("cell [#, #] is wrong", 60),
        ("KeyError: #", 60),
        ("signal #", 1),
    ]
    assert "signal 11" in [failure["detail"] for failure in outcomes.sample_failures(groups, 50)]


def test_the_page_of_a_large_run_is_small_and_says_what_it_left_out():
    trials = [{"backend": f"b{n}", "wall_s": 0.1} for n in range(20)]
    rows = rows_of(*[({}, trials)] * 2000, ({"name": "the odd one"}, [{"verified": False, "error": "no"}]))
    failed, matrix = outcomes.failures_table(rows, run_checks(rows)), instances.result_matrix(rows)
    summary = {
        "verdict": "fail",
        "findings": [],
        "terminations": {"skipped": 0},
        "not_checked": [],
        "ranking_warnings": [],
        "timing_warnings": [],
    }
    summary |= {"proofs": {"not_kept": 0}, "imprecise_points": 0}
    summary |= dict.fromkeys(["unverified", "folded_instances", "not_yet_known", "superseded", "in_several_folders"], 0)
    html = render_report(rows, summary, [failed, matrix.table()], outcomes.group_failures(failed), matrix)
    assert len(html) < 3e6 and "of 2,001 rows" in html and html.count("the odd one") == 2
    assert matrix.table().csv().count("\n") == 2002 and "first 200 of 2,001" in matrix.table().latex()
    assert set(matrix.table().terms) <= TERMS.keys()
