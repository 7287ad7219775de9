"""Drives a report in Chromium. It writes runs into the working directory, with the psctl on PATH.

html_report_test.cc runs it in a network namespace that has only loopback, for the driver.
"""

import base64
import csv
import json
import random
import shutil
import subprocess
from pathlib import Path
from typing import Any

from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

COLUMN = "</script><img src=x onerror=alert(1)>"
VALUES = ["<!--<script>", "\"'&amp;{{data}}", "__proto__", "<b onclick=alert(2)>\u2028x</b>"]
# Their base names are equal, so the page shows both parts.
RUNS = ["one</script>", "\"'<img src=x onerror=alert(3)></script>"]
SETTING = "tables.ids.accessor.admit_probability"
CHARTS = ["left", "right", "importance", "calibration", "slices", "growth"]
JOB = f"""
data = {{train = "train.csv", eval = "test.csv"}}
heads = [{{label = "clicked"}}, {{label = "seconds", task = "regression"}}]
features = [{{columns = [{json.dumps(COLUMN)}, "__proto__"], kind = "sparse"}},
            {{columns = "price", kind = "dense"}}]
phases = [{{name = "join", trains = ["dense"]}}, {{name = "update"}}]
train = {{mode = "sync", batch_size = 16, pass_rows = 500, eval_every_passes = 2}}
checkpoint = {{every_passes = 1}}
"""


def psctl(*arguments: str) -> str:
    return subprocess.check_output(["psctl", *arguments], text=True)


def write_rows(name: str, count: int) -> None:
    draw = random.Random(name)
    with open(name, "w", newline="", encoding="utf-8") as file:
        rows = csv.writer(file)
        rows.writerow(["clicked", "seconds", COLUMN, "__proto__", "price"])
        for _ in range(count):
            kind, price = draw.randrange(len(VALUES)), draw.randrange(100)
            clicked = int(draw.random() < 0.1 + 0.25 * kind)
            rows.writerow(
                [clicked, price + draw.random(), VALUES[kind], draw.randrange(900), price]
            )


class Page:
    def __init__(self, browser: Any, name: str) -> None:
        self.browser = browser
        self.url = Path(name).resolve().as_uri()
        browser.get_log("performance")
        browser.get(self.url)

    def run(self, script: str, *arguments: Any) -> Any:
        return self.browser.execute_script(script, *arguments)

    def choose(self, control: str, value: str) -> None:
        choices = Select(self.browser.find_element(By.ID, control))
        choices.select_by_index([o.get_attribute("value") for o in choices.options].index(value))

    def texts(self, selector: str) -> Any:
        script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)"
        return self.run(script, selector)

    def points(self, chart: str) -> dict[str, list[tuple[Any, Any]]]:
        script = "return Chart.getChart(arguments[0]).data.datasets.map(d => [d.label, d.data])"
        datasets = self.run(script, f"{chart}-chart")
        return {label: [(p["x"], p["y"]) for p in points] for label, points in datasets}

    def pixels(self, chart: str, colour: str) -> Any:
        """Counts the pixels of a chart's canvas that have this colour."""
        script = """
            const canvas = document.getElementById(arguments[0]), wanted = arguments[1];
            const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
            copy.drawImage(canvas, 0, 0);
            const bytes = copy.getImageData(0, 0, canvas.width, canvas.height).data;
            let count = 0;
            for (let i = 0; i < bytes.length; i += 4) {
              count += wanted.every((byte, j) => Math.abs(bytes[i + j] - byte) < 4);
            }
            return count;"""
        return self.run(script, f"{chart}-chart", list(bytes.fromhex(colour)))

    def check_quiet(self) -> None:
        assert (logged := self.browser.get_log("browser")) == [], logged
        events = [json.loads(e["message"])["message"] for e in self.browser.get_log("performance")]
        requests = [
            event["params"]["request"]["url"]
            for event in events
            if event["method"] == "Network.requestWillBeSent"
            and event["params"]["documentURL"] == self.url
        ]
        assert requests == [self.url], requests


def check_close(points: list[tuple[Any, Any]], expected: list[tuple[Any, Any]]) -> None:
    assert len(points) == len(expected) > 1, (points, expected)
    for point, other in zip(points, expected, strict=True):
        for a, b in zip(point, other, strict=True):
            assert a == b or abs(a - b) < 1e-4 * max(1, abs(b)), (points, expected)


def logged(run: str, event: str, phase: str, head: str, metric: str) -> list[tuple[Any, Any]]:
    lines = map(json.loads, Path(run, "metrics.jsonl").read_bytes().splitlines())
    wanted = (event, phase, head)
    return [(e["pass"], e[metric]) for e in lines if (e["event"], e["phase"], e["head"]) == wanted]


def check_figures(page: Page) -> None:
    for run in RUNS:
        line = psctl("eval", run, "test.csv", "--json", "--importance", "--slice-by", COLUMN)
        scores = json.loads(line.split("\n")[0])
        assert f"{scores['auc']:.4f}" in page.texts("#summary td")
        curve = [(500 * n, auc) for n, auc in logged(run, "eval", "join", "clicked", "auc")]
        check_close(page.points("left")[f"{run}, evaluation"], curve)
        importance = [(each["loss_increase"], each["column"]) for each in scores["importance"]]
        check_close(page.points("importance")[run], importance)
        slices = {value: each["copc"] for value, each in scores["slices"][COLUMN].items()}
        page.choose("slice-metric", "copc")
        shown = sorted(page.points("slices")[run], key=lambda point: point[1])
        check_close(shown, [(slices[value], value) for value in sorted(VALUES)])
        groups = page.points("calibration")[run]
        assert abs(sum(y for _, y in groups) / len(groups) - scores["actual_ctr"]) < 0.01
        keys = json.loads(psctl("inspect", run, "--json"))["tables"]["ids"]["keys"]
        assert page.points("growth")[run][-1] == (3000, keys)
    for chart in CHARTS:
        assert page.pixels(chart, "0072b2") > 10 and page.pixels(chart, "d55e00") > 10, chart


def check_text_stays_text(page: Page) -> None:
    assert page.texts("img, b") == [] and len(page.texts("script")) == 4
    assert [text[1:] for text in page.texts("#runs label")] == RUNS
    assert all(run in page.browser.title for run in RUNS)
    assert {COLUMN, "__proto__"} < set(page.texts("#features td"))
    assert COLUMN in page.texts("#slice-column option")
    assert set(VALUES) < set(page.texts("#slices td"))


def check_controls(page: Page) -> None:
    assert page.texts("#settings td") == [SETTING, "1.0", "0.5"]
    page.choose("settings-shown", "all")
    assert f"features.sparse.{COLUMN}" in page.texts("#settings td")

    page.choose("head", "seconds")
    page.choose("phase", "update")
    page.choose("axis", "pass")
    page.choose("right-metric", "mae")
    expected = logged(RUNS[1], "train", "update", "seconds", "mae")
    check_close(page.points("right")[f"{RUNS[1]}, training"], expected)
    assert "RMSE" in page.texts("#summary th") and page.texts("#features td")[0] == "price"
    page.choose("slice-column", "price")
    assert page.points("slices")[RUNS[0]][0][1].startswith("up to ")
    before = page.texts("#features td")
    page.choose("features-run", RUNS[1])
    assert page.texts("#features td") != before

    boxes = page.browser.find_elements(By.CSS_SELECTOR, "#runs input")
    boxes[0].click()
    assert list(page.points("growth")) == RUNS[1:] and page.pixels("growth", "0072b2") == 0
    boxes[1].click()
    assert page.texts("td") == []
    boxes[0].click()


def check_themes(page: Page) -> None:
    dark = {"features": [{"name": "prefers-color-scheme", "value": "dark"}]}
    page.browser.execute_cdp_cmd("Emulation.setEmulatedMedia", dark)
    page.browser.execute_async_script(
        "requestAnimationFrame(() => requestAnimationFrame(arguments[0]))"
    )
    assert page.pixels("growth", "56b4e9") > 10 and page.pixels("growth", "0072b2") == 0
    # Paper gets the same charts from a narrow, dark window as from any other.
    page.browser.set_window_size(600, 800)
    page.run("dispatchEvent(new Event('beforeprint'))")
    assert page.run("return Chart.getChart('growth-chart').width") < 500
    assert page.pixels("growth", "0072b2") > 10
    assert base64.b64decode(page.browser.print_page()).startswith(b"%PDF")
    page.browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": []})


def check_policy(page: Page) -> None:
    fetch = "fetch('data:,x').then(() => arguments[0](true), () => arguments[0](false))"
    assert not page.browser.execute_async_script(fetch)
    assert "Content Security Policy" in str(page.browser.get_log("browser"))


def check_incomplete_runs(browser: Any) -> None:
    shutil.rmtree(Path(RUNS[0], "checkpoints"))
    Path("empty").mkdir()
    shutil.copy(Path(RUNS[0], "psctl-run"), "empty")
    psctl("report", RUNS[0], "empty", "--to", "incomplete.html")
    page = Page(browser, "incomplete.html")
    assert page.pixels("left", "0072b2") > 10
    assert "no checkpoint" in page.texts("#summary .warning")[0]
    for section in ["importance", "calibration", "slices", "growth", "features"]:
        assert len(page.texts(f"#{section} .warning")) == 2, section
    page.check_quiet()


def main() -> None:
    write_rows("train.csv", 3000)
    write_rows("test.csv", 1000)
    Path("job.toml").write_text(JOB)
    for run, share in zip(RUNS, [1.0, 0.5], strict=True):
        psctl("train", "job.toml", "--output", run, "--set", f"{SETTING}={share}")
    psctl("report", *RUNS, "--to", "report.html")

    options = webdriver.ChromeOptions()
    for flag in [
        "--headless",
        "--no-sandbox",
        "--disable-dev-shm-usage",
        "--window-size=1280,2400",
    ]:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    # An alert would make the driver's next call fail.
    with webdriver.Chrome(options=options, service=Service("/usr/bin/chromedriver")) as browser:
        page = Page(browser, "report.html")
        check_figures(page)
        check_text_stays_text(page)
        check_controls(page)
        check_themes(page)
        page.check_quiet()
        check_policy(page)
        check_incomplete_runs(browser)


if __name__ == "__main__":
    main()
