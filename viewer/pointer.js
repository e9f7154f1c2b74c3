// The mouse on the timeline: zoom, drag, measure and hover.
import { extent } from "./data.js";
import { describeStates, rowName } from "./details.js";
import { byId, make, showTooltip } from "./dom.js";
import { keepPixel } from "./kept.js";
import { lineAt, LINE_HEIGHT } from "./labels.js";
import { AXIS_HEIGHT, trackAt } from "./scales.js";
import { changeView, panView, view, zoomView } from "./state.js";
import { drawnRows, timeAt } from "./timeline.js";
import { describeZones } from "./zones.js";

/** @typedef {{clientX: number, clientY: number}} Point */

const LEAST_DRAG = 3; // pixels; less is a click
const ZOOM_PER_PIXEL = 0.003;

/** @param {Point} event */
function pixelUnder(event) {
  return { begin: timeAt(event.clientX - 0.5), end: timeAt(event.clientX + 0.5) };
}

/** @param {Point} point */
const lineUnder = ({ clientY }) => lineAt(clientY - byId("states").getBoundingClientRect().top);

/** @param {MouseEvent} event */
function trackUnder(event) {
  return timeAt(event.clientX) >= view.range.begin ? trackAt(event.offsetY) : undefined;
}

/**
 * @param {Point} event
 * @param {boolean} isBrief
 */
export function statesAt(event, isBrief) {
  const line = lineUnder(event);
  if (!line?.lane)
    return line ? describeStates(line.label, drawnRows(line), pixelUnder(event), isBrief) : [];
  const zones = describeZones(line.lane, pixelUnder(event));
  return zones.length ? [make("p.faint", rowName(line.rows[0])), ...zones] : [];
}

/** @param {Point} point */
export function keepStates(point) {
  const line = lineUnder(point);
  if (line && statesAt(point, true).length) keepPixel(line, pixelUnder(point));
}

/** @param {MouseEvent} event */
function scalesAt(event) {
  if (event.offsetY < AXIS_HEIGHT) return [make("p", "Drag to select a range.")];
  return trackUnder(event)?.describe(pixelUnder(event)) ?? [];
}

/** @param {WheelEvent} event */
function onWheel(event) {
  const { left, width } = byId("states").getBoundingClientRect();
  const unit = event.deltaMode ? LINE_HEIGHT : 1;
  const sideways = event.shiftKey ? event.deltaX || event.deltaY : event.deltaX;
  event.preventDefault();
  showTooltip(event, []);
  if (event.shiftKey || Math.abs(sideways) > Math.abs(event.deltaY))
    panView(view.range, (sideways * unit) / width);
  else
    zoomView(
      Math.exp(event.deltaY * unit * ZOOM_PER_PIXEL),
      Math.max((event.clientX - left) / width, 0),
    );
}

/**
 * @param {MouseEvent} from
 * @param {MouseEvent} to
 */
function select(from, to) {
  const [begin, end] = [from.clientX, to.clientX]
    .map((x) => Math.round(Math.min(Math.max(timeAt(x), extent.begin), extent.end)))
    .sort((a, b) => a - b);
  changeView({ selection: end > begin ? { begin, end } : null }, from);
}

/**
 * @param {HTMLElement} canvas
 * @param {{selects: boolean, hover: (event: MouseEvent) => Node[], click: (event: MouseEvent) => void}} habits
 */
function followPointer(canvas, { selects, hover, click }) {
  /** @type {{start: PointerEvent, range: typeof view.range, scroll: number, moved: boolean} | null} */
  let drag = null;
  canvas.addEventListener("wheel", onWheel, { passive: false });
  canvas.onpointerleave = (event) => showTooltip(event, []);
  canvas.onpointercancel = () => (drag = null);
  canvas.onpointerdown = (event) => {
    if (event.button) return;
    drag = { start: event, range: view.range, scroll: view.scroll, moved: false };
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    showTooltip(event, drag ? [] : hover(event));
    if (!drag) return;
    const [across, down] = [event.clientX - drag.start.clientX, event.clientY - drag.start.clientY];
    drag.moved ||= Math.hypot(across, down) >= LEAST_DRAG;
    if (!drag.moved) return;
    if (selects || drag.start.shiftKey) {
      select(drag.start, event);
    } else {
      panView(drag.range, -across / canvas.clientWidth);
      changeView({ scroll: Math.round(drag.scroll - down) });
    }
  };
  canvas.onpointerup = (event) => {
    if (drag && !drag.moved) click(event);
    drag = null;
  };
}

export function watchPointer() {
  followPointer(byId("states"), {
    selects: false,
    hover: (event) => statesAt(event, true),
    click: keepStates,
  });
  followPointer(byId("scales"), {
    selects: true,
    hover: scalesAt,
    click: (event) => {
      changeView({ selection: null });
      trackUnder(event)?.click?.(pixelUnder(event));
    },
  });
}
