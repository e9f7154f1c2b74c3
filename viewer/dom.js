// Builds the page's elements. Text from a profile only ever becomes text nodes.

/**
 * @param {string} id
 * @returns {HTMLElement}
 */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @param {string} name a tag, and then classes, as in "span.faint"
 * @param {...(string | Node)} children
 */
export function make(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  element.append(...children);
  return element;
}

/**
 * @param {string} name as for `make`
 * @param {() => void} action
 * @param {...(string | Node)} children
 */
export function makeButton(name, action, ...children) {
  const button = make(name, ...children);
  button.onclick = action;
  return button;
}

/**
 * Draws a bar behind an element's text.
 * @param {HTMLElement} element
 * @param {number} share of its width, from 0 to 1
 */
export function withBar(element, share) {
  element.classList.add("barred");
  element.style.setProperty("--share", `${100 * Math.min(share || 0, 1)}%`);
  return element;
}

/**
 * Lets an element take some keys for itself, so that the timeline does not get them.
 * @param {KeyboardEvent} event
 * @param {Record<string, () => void>} actions by key
 */
export function takeKey(event, actions) {
  if (
    event.defaultPrevented ||
    !Object.hasOwn(actions, event.key) ||
    event.ctrlKey ||
    event.metaKey ||
    event.altKey
  )
    return;
  event.preventDefault();
  actions[event.key]();
}

/** @param {string} colour */
export function swatch(colour) {
  const element = make("span.swatch");
  element.style.background = colour;
  return element;
}

/** @param {string} name of a colour in the style sheet */
export function themeColour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

/**
 * Clears a canvas and gives it the screen's resolution. Drawing is in CSS pixels.
 * @param {string} id
 * @param {number} [height] to give it, if the layout does not
 */
export function prepareCanvas(id, height) {
  const canvas = /** @type {HTMLCanvasElement} */ (byId(id));
  if (height !== undefined) canvas.style.height = `${height}px`;
  const scale = Math.min(devicePixelRatio, 2);
  const width = canvas.clientWidth;
  canvas.width = Math.max(Math.round(width * scale), 1);
  canvas.height = Math.max(Math.round(canvas.clientHeight * scale), 1);
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.scale(scale, scale);
  context.font = "12px system-ui, sans-serif";
  context.textBaseline = "middle";
  return { context, width, height: canvas.clientHeight, scale };
}

/**
 * Shows the tooltip beside the pointer, or with no content hides it.
 * @param {{clientX: number, clientY: number}} event
 * @param {Node[]} content
 */
export function showTooltip(event, content) {
  const tooltip = byId("tooltip");
  tooltip.hidden = !content.length;
  tooltip.replaceChildren(...content);
  tooltip.style.left = "0";
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  const left =
    event.clientX + 14 + width < innerWidth ? event.clientX + 14 : event.clientX - 14 - width;
  tooltip.style.left = `${Math.max(left, 0)}px`;
  tooltip.style.top = `${Math.max(Math.min(event.clientY + 14, innerHeight - height), 0)}px`;
}
