"""Handling the page: its words, the keyboard, Back, small windows, accessibility and Firefox."""

import functools

import browser
import harness
import test_view
from test_view_annotations import annotated, record

ROWS_HEIGHT = "document.getElementById('labels').clientHeight"
PAINTED = """(() => {
    const canvas = document.getElementById("states");
    return canvas.getContext("2d").getImageData(0, 0, canvas.width, 60).data.some(Boolean);
})()"""


@functools.cache
def app():
    script = harness.STAGE / "handled.lua"
    script.write_text(test_view.APP)
    return record(harness.need_program("lua5.4"), script)


def titles(page, selector):
    return page.evaluate(f"[...document.querySelectorAll({selector!r})].map((one) => one.title)")


class Words(test_view.Case):
    def test_labels_are_plain_and_explained(self):
        page = self.open(app().recording)
        labels = page.texts("#legend > span")
        self.assertLessEqual({"running", "in I/O", "suspended", "running another"}, set(labels))
        self.assertNotRegex(page.text("body"), r"-cpu|\bco\d|Usual|Blocked")
        self.assertNotIn("", titles(page, "#legend > span, .finding .kind, [data-weight]"))
        self.assertRegex(
            "|".join(titles(page, ".label")), r"(?s)30 coroutines.*coroutine 32 of process"
        )
        page.press("?")
        explained = page.texts("#glossary dt")
        self.assertLessEqual({*labels, "BLOCKED", "Asleep", "(not sampled)"}, set(explained))
        self.assertIn("Files call it off-cpu-futex", page.text("#glossary"))
        self.assertEqual(page.violations(), [])

    def test_a_zone_that_the_window_cuts_claims_no_start_or_length(self):
        self.view(annotated().recording)
        page = self.reopen()
        page.click("#zones tr:has-text('doomed') .jump")
        begin, end = (int(time) for time in page.position()["selection"].split("-"))
        page = self.open(annotated().recording, f"--begin={(begin + end) // 2}ns", "--duration=1us")
        page.hover("zones", 0.5)
        self.assertRegex(page.text("#tooltip"), r"at least 1 µs wall, .* from before ")


class Handling(test_view.Case):
    def test_rows_and_ranges_by_keyboard(self):
        page = self.open(app().recording)
        whole = app().report["duration_ns"]
        page.press("/", "Enter")
        self.assertEqual(page.focused(), "labels")
        place = page.labels().index("idler handled.lua:13")
        page.press(*["ArrowDown"] * place, "ArrowRight", "Enter")
        self.assertIn("idler", page.labels())
        self.assertIn("30 rows", page.text("#scope"))
        page.press("Tab", *["Shift+ArrowRight"] * 6, "Shift+ArrowLeft")
        begin, end = (int(time) / whole for time in page.position()["selection"].split("-"))
        self.assertEqual((round(begin, 3), round(end, 3)), (0.5, 0.6))
        page.press("ArrowDown", "Enter")
        self.assertRegex(page.text("#details"), r"(?s)coroutine 2 of .*suspended for")
        page.focus("[role=tab][aria-selected=true]")
        page.press("w", "ArrowRight")
        self.assertEqual(page.focused(), "Asleep")
        begin, end = (int(time) / whole for time in page.position()["range"].split("-"))
        self.assertAlmostEqual(begin, 0.2, delta=0.001)  # the arrow has not moved the timeline

    def test_back_undoes_a_step_and_show_all_clears_everything(self):
        page = self.open(app().recording)
        page.drag("", 0.2, 0.6)
        selected = page.position()
        page.press("w")
        page.press("w", "d", "t")
        page.back()
        self.assertEqual(page.position(), selected | {"theme": "dark"})
        page.click(".finding")
        page.fill("#search", "lookup")
        page.choose("#sort", "on-cpu")
        page.click("#reset")
        self.assertLessEqual(set(page.position()), {"theme", "weight", "panel"})
        page.back()
        self.assertEqual(page.evaluate("document.getElementById('search').value"), "lookup")

    def test_no_fold_hides_a_match(self):
        page = self.open(app().recording)
        page.click(".label:has-text('idler') .arrow")
        page.click(".label .arrow")
        self.assertNotIn("idler handled.lua:13", page.labels())
        page.fill("#search", "coroutine 7")
        self.assertEqual(page.labels()[1:], ["idler handled.lua:13", "idler"])
        page.fill("#search", "yield")  # a frame of all 31, and no group's name
        self.assertIn("idler", page.labels())

    def test_small_windows_keep_their_controls_and_rows(self):
        page = self.open(annotated().recording, position="#selection=1-999999")
        page.click("[data-weight=cpu]")
        for size in ((1024, 640), (683, 700)):
            page.resize(*size)
            self.assertEqual(page.hidden_controls(), [], size)
            self.assertGreaterEqual(page.evaluate(ROWS_HEIGHT), 5 * 18, size)
        page.resize(1024, 640)
        before = page.evaluate(ROWS_HEIGHT)
        page.click("#fold-tracks")
        self.assertGreater(page.evaluate(ROWS_HEIGHT), before)

    def test_accessibility(self):
        page = self.open(annotated().recording, theme="dark")
        page.click("#show-log")
        page.focus("#log")
        page.press("End", "ArrowUp", "Enter")
        self.assertIn(annotated().report["log"][-2]["text"], page.text("#details"))
        self.assertEqual(page.violations(), [])
        page = self.open(app().recording, position="#table=true")
        page.click(".finding")
        self.assertEqual(page.violations(), [])


class Firefox(test_view.Case):
    def test_from_a_finding_to_its_line_and_back(self):
        self.view(app().recording)
        page = browser.firefox()
        page.open(self.folder / "page.html")
        self.assertTrue(page.evaluate(PAINTED))
        self.assertEqual(page.hidden_controls(), [])
        page.click(".finding")
        self.assertIn("the guilty line", page.text(".source .here"))
        self.assertIn("selected", page.text("#measure"))
        page.back()
        self.assertEqual(page.text("#measure"), "")
        page.focus("#states")
        page.press(*["Shift+ArrowRight"] * 5)
        self.assert_time(page.text("#measure"), app().report["duration_ns"] / 10)
        page.press("/", *"helper")
        self.assertEqual(page.labels()[1:], ["helper handled.lua:11"])
        self.assertEqual(page.problems(), [])
