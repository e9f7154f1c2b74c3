"""What a program says of itself, in the exports: the tools find the totals of our report."""

import collections
import json
import re
from xml.etree import ElementTree

import test_exports
from harness import MS, need_program
from test_exports import CONTROL, SVG, drive, output_of
from test_view_annotations import HOSTILE, annotated, logged_at, renderer

CLEAN = f"{HOSTILE}\ufffd[2J\ufffd"


def cases():
    """Whole runs, and a window whose two ends each cut nested zones."""
    begin, end = logged_at("frame 4") + 50 * MS, logged_at(HOSTILE) + 15 * MS
    part = (f"--begin={begin}ns", f"--duration={end - begin}ns")
    return [(annotated(), ()), (annotated(), part), (renderer(), ())]


def totals(report, key, on_gpu=False):
    """By path, with the names as an export has them."""
    return {
        tuple(name.replace("\x1b", "\ufffd") for name in zone["path"]): zone[key]
        for zone in report["zones"]
        if zone.get("gpu", False) == on_gpu
    }


def nested(events, suffix, clock):
    """The time in each path of the tracks with such a name, whose edges must pair as they come."""
    names = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    stacks, latest, times = collections.defaultdict(list), {}, collections.Counter()
    for event in events:
        if event["ph"] not in "BE" or not names[event["tid"]].endswith(suffix):
            continue
        stack = stacks[event["tid"]]
        assert event[clock] >= latest.get(event["tid"], 0), event
        latest[event["tid"]] = event[clock]
        if event["ph"] == "B":
            stack.append(event)
            continue
        path = tuple(begin["name"].rstrip() for begin in stack)
        assert stack[-1]["name"] == event["name"], event
        times[path] += round(event[clock] * 1000) - round(stack.pop()[clock] * 1000)
    assert not any(stacks.values())
    return dict(times)


class Annotations(test_exports.Export):
    def test_trace(self):
        paths = [self.export("trace", *window, profile=profile) for profile, window in cases()]
        loaded = drive("trace_engine.mjs", ["@paulirish/trace_engine"], *paths)
        for (profile, window), path, tracks in zip(cases(), paths, loaded, strict=True):
            report = profile.report_with(*window)
            events = json.loads(path.read_text())["traceEvents"]
            self.assertIsNone(CONTROL.search(path.read_text()))
            self.assertEqual(nested(events, " zones", "ts"), totals(report, "wall_ns"))
            self.assertEqual(nested(events, " zones", "tts"), totals(report, "cpu_ns"))
            self.assertEqual(nested(events, " GPU", "ts"), totals(report, "wall_ns", on_gpu=True))
            found = collections.Counter()
            for track in tracks:
                if re.search(" (zones|GPU)$|^Frames$", track["name"] or ""):
                    found.update(piece["name"].rstrip() for piece in track["slices"])
            counts = totals(report, "count") | totals(report, "count", on_gpu=True)
            expected = {path[-1]: count for path, count in counts.items()}
            expected["frame"] = report["frames"]["count"]
            self.assertEqual({name: found[name] for name in expected}, expected)

        events = json.loads(paths[0].read_text())["traceEvents"]

        def arguments(name, key):
            return [e["args"][key] for e in events if e["name"] == name and key in e["args"]]

        frames = annotated().report["frames"]
        self.assertEqual(nested(events, "Frames", "ts"), {("frame",): frames["total_ns"]})
        self.assertEqual(arguments("log", "text")[-3:], ["the pool is done", "frame 8", CLEAN])
        self.assertEqual(arguments("zone failed", "zone"), ["deeper", "doomed"])
        self.assertEqual(arguments("balance", "value")[:3], [0.25, -1.25, -2.75])
        self.assertEqual(set(arguments("suspended", "name")), {"job one", CLEAN, "job three"})
        packages = ["speedscope", "playwright-core"]
        opened = drive("speedscope.mjs", packages, need_program("chromium"), *paths[1:])
        self.assertEqual([file["complaints"] for file in opened], [[], []])

    def test_folded(self):
        for profile, window in cases():
            report = profile.report_with(*window)
            for weight, key in (("wall", "wall_ns"), ("cpu", "cpu_ns"), ("gpu", "wall_ns")):
                expected = totals(report, key, on_gpu=weight == "gpu")
                if not expected:
                    continue
                found = collections.Counter()
                path = self.export("folded", f"--weight=zone-{weight}", *window, profile=profile)
                for line in path.read_text().splitlines():
                    stack, _, time = line.rpartition(" ")
                    frames = tuple(stack.split(";"))
                    found.update({frames[: depth + 1]: int(time) for depth in range(len(frames))})
                self.assertEqual(found, collections.Counter(expected))

    def test_pprof(self):
        path = self.export("pprof", "--weight=zone-wall", profile=annotated())
        for index, column, key in (("zone-wall", 2, "wall_ns"), ("zones", 1, "count")):
            options = ["-top", "-nodefraction=0", f"-sample_index={index}"]
            options += ["-unit=ns"] if key == "wall_ns" else []
            text = output_of(need_program("go"), "tool", "pprof", *options, path)
            rows = re.finditer(r"(?m)^ *(\d+)\S* +\S+% +\S+% +(\d+)\S* +\S+% +(.*)$", text)
            expected = {path[-1]: value for path, value in totals(annotated().report, key).items()}
            self.assertEqual({row[3]: int(row[column]) for row in rows}, expected)

    def test_statemap_tags(self):
        tags = annotated().statemap.tags
        waits = [tag for (state, _), tag in tags.items() if state == "suspended"]
        self.assertEqual([tag["zone"] for tag in waits], ["request"] * 3)
        self.assertRegex(waits[0]["tag"], r"^job one request annotated.lua:\d+#\d+$")
        zones = [tag.get("zone", "") for tag in tags.values() if tag.get("call") == "read"]
        self.assertTrue(any("onerror=alert(1)" in zone for zone in zones), zones)

    def test_svg(self):
        root = ElementTree.parse(self.export("svg", profile=annotated())).getroot()
        texts = ["".join(text.itertext()) for text in root.iter(SVG + "text")]
        for text in ("co1 job three", "Zones", "Paint", HOSTILE[:18] + "..."):
            self.assertIn(text, texts)
        times = [int(path.get("data-wall-ns")) for path in root.iterfind("*[@data-wall-ns]")]
        self.assertEqual(times, [zone["wall_ns"] for zone in annotated().report["zones"]])
