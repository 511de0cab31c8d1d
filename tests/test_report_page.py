"""One varied report, read as a person would read it: on a screen, on a phone, on paper and in LaTeX."""

import json
import re
import shlex
import shutil
import subprocess
from collections import Counter, defaultdict
from pathlib import Path
from random import Random
from types import SimpleNamespace

import pandas as pd
import pytest
from conftest import Sweeplab
from made_up import report_without_figures, rows_of

from pipeline import generate, load_results, reduce
from pipeline.analysis.checks import run_checks
from pipeline.analysis.findings import study_findings
from pipeline.analysis.render.page import render_report
from pipeline.analysis.render.tables import Table, format_value
from pipeline.analysis.report import write_files
from pipeline.analysis.sections import Placed, ReportContent, Topic, outcomes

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
        "backends.cadical.seed=1,2",
        "report=true",
        status=1,
    )
    return sweeplab


def latex_faults(folder, files):
    """Typeset tables and figures with their captions in a two-column article. Return pdfLaTeX's errors and warnings."""
    floats = []
    for path in files:
        if path.suffix == ".pdf":
            kind, content = "figure", f"\\includegraphics{{{path}}}"
        else:
            kind, content = "table" + "*" * ("table*" in path.read_text().splitlines()[0]), f"\\input{{{path}}}"
        caption = f"\\input{{{path.with_suffix('.caption.tex')}}}"
        floats.append(f"\\begin{{{kind}}}\\centering{caption}{content}\\end{{{kind}}}\\clearpage")
    preamble = "\\documentclass[twocolumn]{article}\\usepackage{booktabs,graphicx}\n"
    (folder / "paper.tex").write_text(f"{preamble}\\begin{{document}}\n{chr(10).join(floats)}\n\\end{{document}}\n")
    command = ["pdflatex", "-interaction=nonstopmode", "-no-shell-escape", "paper.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert (folder / "paper.pdf").exists(), done.stdout
    faults = r"^(?:!|Overfull|Missing character|LaTeX Warning: Float too large).*"
    return re.findall(faults, (folder / "paper.log").read_text("latin-1"), re.M)


def latex_tables(report):
    return [path for path in sorted(report.glob("tables/*.tex")) if ".caption" not in path.name]


@needs_latex
@pytest.mark.long
def test_a_report_works_in_a_browser_in_print_and_in_latex(tmp_path, page):
    """This is one test because the run takes longer than all the checks on its report."""
    sweeplab, report = make_report(tmp_path), tmp_path / "out/report"
    page.goto((report / "report.html").rename(tmp_path / "moved.html").as_uri())
    check_findings_and_definitions(page, report)
    check_failures(page, sweeplab)
    check_table_of_instances(page, sweeplab, report)
    check_points_lead_to_their_trials(page, report, load_results(tmp_path / "out").trials.set_index("trial_id"))
    check_phone_keeps_names_beside_values(page)
    check_print_keeps_values_under_their_headings(page, tmp_path)
    assert latex_faults(tmp_path, latex_tables(report)) == []


def check_findings_and_definitions(page, report):
    assert page.title() == "sweeplab: <script>document.title=1</script>"
    assert page.inner_text("#verdict").startswith("FAIL. The run is complete")
    assert page.inner_text("#finding").startswith("No conclusion is drawn")
    assert "It sweeps density from 0.1 to 0.3, ratio from 2 to 7 and variables" in page.inner_text("#summary")
    assert {"kcnf:", "presolve:", "layout:"} <= set(page.locator("#summary dt").all_inner_texts())
    sections = page.eval_on_selector_all("section", "all => all.map(one => one.id)")
    tables = {"par2", "comparison", "growth", "stages", "frontier"}
    figures = {"cactus", "pairwise", "phase_ratio", "scaling_solve"}
    assert sections[0] == "failures" and sections[-1] == "provenance" and tables | figures <= set(sections)
    links = page.eval_on_selector_all(".files a", "all => all.map(one => one.getAttribute('href'))")
    assert "tables/overhead.tex" in links and all((report / link).stat().st_size for link in links)
    assert all(len(pd.read_csv(path.with_suffix(".csv"))) for path in report.glob("figures/*.pdf"))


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
    rows.first.locator("button").first.focus()
    page.keyboard.press("Enter")
    command = shlex.split(page.locator("#trial code").first.inner_text())
    replayed = json.loads(sweeplab.in_process(*command[1:], "--json").out)
    assert rows.first.locator("b").first.inner_text() == replayed["answer"][1]
    for text, expected in ((".cnf", 1), (command[-1][:8], 1), (command[-1][3:11], 0), ("onsistent", 0)):
        page.fill("#instances input", text)
        assert rows.count() == expected, text


def check_points_lead_to_their_trials(page, report, trials):
    for section in ("cactus", "scaling", "pairwise", "layout_areas"):
        figure = page.locator(f"#{section} figure[data-points]").first
        x, y, subject, *_ = max(
            json.loads(figure.get_attribute("data-points")), key=lambda point: (-point[1], point[0])
        )
        figure.evaluate("figure => figure.scrollIntoView()")
        box = figure.bounding_box()
        place = {"x": box["width"] * x / 1000, "y": box["height"] * y / 1000}
        assert figure.locator("img").evaluate(IS_DARK_PIXEL, [x, y]), section
        figure.hover(position=place)
        name, *described = page.inner_text(".tip").splitlines()
        figure.click(position=place)
        assert page.inner_text("tr.chosen td") == name and page.locator("tr.chosen").is_visible()
        assert (figure.bounding_box()["y"] == box["y"]) == page.is_visible("#trial")
        ids = [command.split()[-1] for command in page.locator("#trial code").all_inner_texts()]
        if section == "layout_areas":
            assert page.get_attribute("tr.chosen", "id") == f"row{subject}" and not page.is_visible("#trial")
        elif section == "pairwise":
            assert len(ids) > 1 and trials.loc[ids, "instance_id"].nunique() == 1
        else:
            (trial_id,) = ids
            drawn = pd.read_csv(report / f"figures/{section}.csv").dropna(subset="trial_id")
            assert drawn["y"].tolist() == pytest.approx(trials.loc[drawn["trial_id"], "wall_s"].tolist())
            top = drawn["y"][drawn["panel"] == drawn["panel"].iloc[0]].max()
            assert trials.loc[trial_id, "wall_s"] == pytest.approx(top, rel=0.1)
            assert f" {format_value(trials.loc[trial_id, 'wall_s'])} s" in described[0]
            assert page.locator("#trial code").bounding_box()["y"] < page.viewport_size["height"]


IS_DARK_PIXEL = """(image, [x, y]) => {
    const canvas = document.createElement("canvas");
    [canvas.width, canvas.height] = [image.naturalWidth, image.naturalHeight];
    const context = canvas.getContext("2d");
    context.drawImage(image, 0, 0);
    return Math.min(...context.getImageData(x * canvas.width / 1000, y * canvas.height / 1000, 1, 1).data) < 225;
}"""


def check_phone_keeps_names_beside_values(page):
    page.set_viewport_size({"width": 360, "height": 700})
    page.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    # A panel is drawn 3.15 inches wide, so at this width its type, of 8 pt, is 11 pixels.
    assert page.evaluate("[...document.images].every(image => image.naturalWidth < 620 && image.width > 335)")
    for table in page.locator(".wide").all():
        table.evaluate("table => table.scrollLeft = table.scrollWidth")
        name, value = (
            table.locator(f"tr:not(.group) td:{end}-child").first.bounding_box() for end in ("first", "last")
        )
        assert name["x"] >= 0 and name["x"] + name["width"] < 200 and value["x"] + value["width"] < 361


# For each row, the heading and the text of each cell. A heading is found by its place, as a reader would find it.
CELLS_UNDER_HEADINGS = """all => all.flatMap(table => [...table.querySelectorAll("tbody tr:not(.group, [hidden])")]
    .flatMap(row => [...row.cells].slice(1).map(cell => {
        const left = one => Math.round(one.getBoundingClientRect().left);
        const heading = [...table.tHead.rows[0].cells].find(one => left(one) === left(cell));
        return [row.cells[0], heading, cell].map(one => one.textContent).join("|");
    })))"""


def check_print_keeps_values_under_their_headings(page, folder):
    page.set_viewport_size({"width": 688, "height": 900})  # A4, less its margins
    page.fill("#instances input", "kcnf")
    page.evaluate("document.querySelectorAll('.wide').forEach(one => one.scrollLeft = 0)")
    on_screen = page.eval_on_selector_all(".wide table", CELLS_UNDER_HEADINGS)
    page.emulate_media(media="print")
    page.wait_for_selector("#instances .printed table + table")
    assert sorted(page.eval_on_selector_all(".printed table", CELLS_UNDER_HEADINGS)) == sorted(on_screen)
    overflowing = "[...document.querySelectorAll('th, td, img')].filter(one => one.getBoundingClientRect().right > 689)"
    assert page.evaluate(f"{overflowing}.map(one => one.closest('section').id)") == []
    page.pdf(path=folder / "printed.pdf", prefer_css_page_size=True)
    text = subprocess.run(["pdftotext", folder / "printed.pdf", "-"], capture_output=True, text=True).stdout
    assert "sweeplab replay" in text and 'Only the rows matching "kcnf" are shown: 18 of 25.' in text


@needs_latex
def test_the_overhead_table_a_scaling_figure_and_a_comparison_each_fit_a_column(sweeplab):
    study = "generators.kcnf.variables=4,6,8", "samples=3", "outputs=planted", "backend=cadical,glucose,minicard"
    sweeplab.run(*study, "layout=compact", "presolve=false", "report=true")
    sweeplab.run(
        "layout=paper,compact,kaye",
        "outputs=asserted,free",
        "generators.kcnf.variables=4",
        "backend=[]",
        output="sizes",
    )
    report = sweeplab.folder / "out/report"
    tables = [
        sweeplab.folder / "sizes/report/tables/overhead.tex",
        *(report / f"tables/{n}.tex" for n in ("comparison", "par2")),
    ]
    for text in (table.read_text() for table in tables):
        assert text.count(r"\begin{tabular}") == 1 and not re.search(r"table\*|Not shown|[0-9a-f]{20}", text)
    assert "$(3+6l)(11+6n+17h)$" in tables[0].read_text()
    assert latex_faults(sweeplab.folder, [*tables, report / "figures/scaling.pdf"]) == []


@needs_latex
def test_any_table_fits_a_page(tmp_path):
    random = Random(66)
    alphabets = [
        "WM",
        "il. ",
        "abc def ",
        "0123456789",
        "\\{}$&#^_~%<>|\"[*-'`!?",
        "éßÆ€漢\U0001f4a3",
        "@+=/ABC ",
        "a_^1 ",
    ]

    def text(longest):
        return "".join(random.choices(random.choice(alphabets), k=random.randint(1, longest)))

    for number in range(40):
        rows = random.choice([1, 3, 60])
        frame = {"group": random.choices([text(5), text(300)], k=rows), "formula": [text(12) for _ in range(rows)]}
        for column in range(random.randint(1, 12)):
            longest, is_text = random.choice([4, 12, 40, 400]), random.random() < 0.6
            cells = [
                text(longest) if is_text else random.choice([-1, 1]) * random.lognormvariate(0, 9) for _ in range(rows)
            ]
            frame[f"{column} {text(random.choice([5, 60]))}"] = cells
        caption = " ".join(text(3) for _ in range(5))
        table = Table(
            f"t{number}", "T", caption, pd.DataFrame(frame), group="{group}" * (number % 2), formulas=["formula"]
        )
        write_files(tmp_path, table.files(), f"{number}.json", {})
    assert latex_faults(tmp_path, latex_tables(tmp_path)) == []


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
    checks = run_checks(rows)
    content = ReportContent(SimpleNamespace(data=rows, checks=checks))
    summary = defaultdict(list, verdict="fail", findings=[""] * 4, terminations=Counter(), proofs=Counter())
    table = content.matrix.table()
    sections = [Placed(Topic.FAILURES, content.failures, True), Placed(Topic.TRIALS, table, True)]
    html = render_report(content, summary, study_findings(content, has_failed=True), sections)
    assert len(html) < 5e6 and "of 2,001 rows" in html and html.count("the odd one") == 2
    assert table.csv().count("\n") == 2002 and re.search(
        r"Not shown: 1,9\d\d more rows and \d+ more col", table.latex()
    )


def test_the_page_says_what_to_add_to_the_command_of_an_external_solver_and_names_merged_folders(sweeplab, page):
    solver = "backend=command", "backends.command.argv=[sh,-c,'echo s UNSATISFIABLE',{cnf}]"
    for folder in ("two  spaces", "other"):
        sweeplab.run("generator=strip", "presolve=false", *solver, output=folder, status=1)
    report_without_figures(sweeplab, "two  spaces", "other", "-o", "both", status=1)
    page.goto((sweeplab.folder / "both/report.html").as_uri())
    assert [Path(one).name for one in page.locator("#summary code").all_inner_texts()] == ["two  spaces", "other"]
    page.click("#instances td button")
    for texts in (page.locator(".failure").first.locator(".command, .caption code"), page.locator("#trial code")):
        command, option = texts.all_inner_texts()[:2]
        assert "two  spaces" in command
        assert "FAIL answers pass" in sweeplab.in_process(*shlex.split(f"{command} {option}")[1:], status=1).out
