// Parts of the page are built anew when they change. The keyboard's focus and the tooltip stay.

const FOCUSABLE = "button, input, select, summary, a[href], [tabindex]";

/** @type {{element: Element, owners: Element[], index: number} | null} */
let lastFocus = null;
/** @type {{clientX: number, clientY: number} | null} */
let lastPointer = null;

/** @param {Element} element figures change with the data, and names do not */
const wordsOf = (element) => `${element.textContent}`.replace(/[\d.,]+ ?(\w{1,3}\b|µs|%)?/g, "");

/**
 * @param {Element} owner
 * @param {Element} element
 */
const peersIn = (owner, element) =>
  [...owner.querySelectorAll(FOCUSABLE)].filter(({ tagName }) => tagName === element.tagName);

/** @param {FocusEvent} event */
function noteFocus({ target: element }) {
  if (!(element instanceof Element)) return;
  const owners = [];
  for (let at = element.parentElement; at; at = at.parentElement) if (at.id) owners.push(at);
  lastFocus = {
    element,
    owners,
    index: owners[0] ? peersIn(owners[0], element).indexOf(element) : 0,
  };
}

/** It goes to the nearest with the same text, or the same words, or else to the same place. */
function restoreFocus() {
  if (!lastFocus || lastFocus.element.isConnected || document.activeElement !== document.body)
    return;
  const { element, owners, index } = lastFocus;
  const owner = owners.find(({ isConnected }) => isConnected);
  const nearest = (owner ? peersIn(owner, element) : [])
    .map((peer, at) => ({ peer, distance: Math.abs(at - index) }))
    .sort((a, b) => a.distance - b.distance)
    .map(({ peer }) => peer);
  const heir =
    nearest.find((peer) => peer.textContent === element.textContent) ??
    nearest.find((peer) => wordsOf(peer) === wordsOf(element)) ??
    nearest.at(0);
  lastFocus = null;
  if (heir instanceof HTMLElement) heir.focus({ preventScroll: true });
}

/** After a redraw, something else may be under a pointer that has not moved. */
export function renewTooltip() {
  if (!lastPointer) return;
  const { clientX, clientY } = lastPointer;
  document
    .elementFromPoint(clientX, clientY)
    ?.dispatchEvent(new PointerEvent("pointermove", { clientX, clientY, bubbles: true }));
}

/** Leaves the tooltip alone until the pointer moves again. */
export const forgetPointer = () => (lastPointer = null);

export function keepFocus() {
  addEventListener("focusin", noteFocus);
  addEventListener("focusout", () =>
    // Some browsers tell of a removal before they make it.
    queueMicrotask(() => {
      if (lastFocus?.element.isConnected && document.activeElement === document.body)
        lastFocus = null;
    }),
  );
  addEventListener("pointermove", ({ clientX, clientY, buttons }) => {
    lastPointer = buttons ? null : { clientX, clientY };
  });
  addEventListener("wheel", forgetPointer);
  document.documentElement.addEventListener("pointerleave", forgetPointer);
  new MutationObserver(restoreFocus).observe(document.body, { childList: true, subtree: true });
}
