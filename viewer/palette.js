// The colours of states and zones. Those of luaprof's own states are in src/model/state.c, and
// come with the data.

/** For a state whose file gives it no usable colour. */
const SPARE_COLOURS = [
  "#0072b2",
  "#e69f00",
  "#009e73",
  "#cc79a7",
  "#56b4e9",
  "#d55e00",
  "#f0e442",
  "#777777",
];

/** Light and dark. They are soft, since names are written on them, and none is an error's red. */
const ZONE_PALETTES = [
  ["#a9c8f0", "#f5d08a", "#c9b6ec", "#a5dcc0", "#f0b9d6", "#9ed9e3", "#d5dd8e", "#dcc3ab"],
  ["#2f5a94", "#7d5c16", "#5f4796", "#256b4c", "#853d64", "#1c6673", "#5a6419", "#6e5238"],
];

export const zonePalette = () =>
  ZONE_PALETTES[+(document.documentElement.dataset.theme === "dark")];

/**
 * A file with states of its own keeps its colours. An empty colour is not drawn.
 * @param {import("./data.js").State[]} states
 * @param {boolean} dark
 */
export function stateColours(states, dark) {
  const ours = states.every(([, , onLight]) => onLight !== undefined);
  return states.map(([, colour, onLight = "", onDark = ""], index) => {
    if (ours) return dark ? onDark : onLight;
    const isPlain = /^(#[0-9a-f]+|[a-z]+)$/i.test(colour) && CSS.supports("color", colour);
    return isPlain ? colour : SPARE_COLOURS[index % SPARE_COLOURS.length];
  });
}

/**
 * Colours as an ImageData holds them.
 * @param {string[]} colours
 */
export function asPixels(colours) {
  const context = /** @type {OffscreenCanvasRenderingContext2D} */ (
    new OffscreenCanvas(colours.length, 1).getContext("2d")
  );
  colours.forEach((colour, x) => {
    context.fillStyle = colour || "transparent";
    context.fillRect(x, 0, 1, 1);
  });
  return new Uint32Array(context.getImageData(0, 0, colours.length, 1).data.buffer);
}
