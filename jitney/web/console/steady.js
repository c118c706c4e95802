// A click must reach the button that was aimed at. A button marked `data-steady` acts at once, so it takes no click
// for a moment after it has moved or taken another's place, and never takes the second half of a double click.

const HOLD_MILLISECONDS = 1200;
const SLACK_PIXELS = 6;
const heldUntil = new WeakMap();

const buttons = () => [...document.querySelectorAll("[data-steady]")];
const places = () => new Map(buttons().map((button) => [button, button.getBoundingClientRect()]));
const overlap = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;

/** Make a change to the page, and hold the buttons that it moves. */
export function steadily(change) {
  const before = places();
  change();
  for (const [button, place] of places()) {
    const old = before.get(button);
    const moved = old
      ? Math.hypot(place.x - old.x, place.y - old.y) > SLACK_PIXELS
      : [...before.values()].some((other) => overlap(place, other));
    if (moved) {
      clearTimeout(heldUntil.get(button));
      heldUntil.set(button, setTimeout(release, HOLD_MILLISECONDS, button));
    }
    if (heldUntil.has(button)) button.ariaDisabled = "true";
  }
}

function release(button) {
  heldUntil.delete(button);
  if (!button.closest("[data-settled]")) button.ariaDisabled = null;
}

// A key press has a `detail` of 0. It goes to the button in focus, wherever that has moved.
document.addEventListener(
  "click",
  (event) => {
    const button = event.target.closest("[data-steady]");
    if (button && (event.detail > 1 || (event.detail === 1 && heldUntil.has(button)))) {
      event.preventDefault();
      event.stopPropagation();
    }
  },
  { capture: true },
);
