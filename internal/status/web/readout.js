// @ts-check
// Lets a chart's values be read by mouse, touch or keyboard.

/** @typedef {[x: number, y: number, title: string, rows: [colour: string, name: string, value: string][]]} Stop Places are in percent; y is -1 but for a dot. */

/** @type {{chart: HTMLElement, stop: Stop, pointer: PointerEvent | null} | null} the value being read */
let reading = null;

/**
 * @param {string} tag
 * @param {string} className
 * @param {...(Node | string)} children
 * @returns {HTMLElement}
 */
function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

const marker = make("div", "at");
const output = make("output", "");
const readout = make("div", "readout", marker, output);
readout.dataset.own = "";

/** @type {(chart: HTMLElement) => Stop[]} */
const stopsOf = (chart) => /** @type {Stop[]} */ (JSON.parse(chart.dataset.stops ?? "[]")).sort((a, b) => a[0] - b[0]);

/** @type {(event: Event) => HTMLElement | null} */
const chartOf = (event) => (event.target instanceof Element ? event.target.closest(".chart[data-stops]") : null);

/** @type {(a: Stop, b: Stop) => boolean} whether two stops are the same, though time has moved one */
const isSame = (a, b) => a[2] === b[2] && (a[1] < 0 || a[3][0][1] === b[3][0][1]);

/**
 * @param {HTMLElement} chart
 * @param {Stop | undefined} stop
 * @param {PointerEvent | null} pointer
 * @returns {void}
 */
function show(chart, stop, pointer) {
  if (stop === undefined) return hide();
  const [x, y, title, rows] = stop;
  if (readout.parentNode !== chart) chart.append(readout);
  // A screen reader speaks each change, so the same text is not written again.
  if (reading === null || String(reading.stop.slice(2)) !== String(stop.slice(2))) {
    output.replaceChildren(make("p", "soft", title), ...rows.map(([colour, name, value]) => make("p", "", make("i", colour), `${name} `, make("b", "", value))));
  }
  reading = { chart, stop, pointer };
  marker.classList.toggle("dot", y >= 0);
  marker.style.left = `${x}%`;
  marker.style.top = y < 0 ? "" : `${y}%`;
  const gap = 12;
  const at = (x / 100) * readout.clientWidth;
  const left = x > 50 ? at - gap - output.offsetWidth : at + gap;
  output.style.left = `${Math.max(-readout.offsetLeft, Math.min(left, chart.clientWidth - readout.offsetLeft - output.offsetWidth))}px`;
}

/** @returns {void} */
function hide() {
  reading = null;
  readout.remove();
}

/**
 * @param {HTMLElement} chart
 * @param {PointerEvent} pointer
 * @returns {Stop | undefined}
 */
function nearest(chart, pointer) {
  const plot = /** @type {Element} */ (chart.firstElementChild).getBoundingClientRect();
  /** @type {(stop: Stop) => number} */
  const distance = ([x, y]) => Math.hypot(plot.left + (x / 100) * plot.width - pointer.clientX, y < 0 ? 0 : plot.top + (y / 100) * plot.height - pointer.clientY);
  return stopsOf(chart).sort((a, b) => distance(a) - distance(b))[0];
}

/**
 * @param {PointerEvent} event
 * @returns {void}
 */
function point(event) {
  const chart = chartOf(event);
  // A finger lifts, so its value stays with its time and not with its place.
  if (chart !== null) show(chart, nearest(chart, event), event.pointerType === "touch" ? null : event);
  else if (reading?.pointer || event.type === "pointerdown") hide();
}

/**
 * @param {KeyboardEvent} event
 * @returns {void}
 */
function step(event) {
  const chart = chartOf(event);
  if (event.key === "Escape") hide();
  if (chart === null || event.altKey || event.metaKey) return;
  const stops = stopsOf(chart);
  const from = reading?.stop;
  const at = from === undefined ? stops.length : stops.findIndex((stop) => isSame(stop, from));
  const to = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: stops.length }[event.key];
  if (to === undefined) return;
  event.preventDefault();
  show(chart, stops[Math.max(0, Math.min(to, stops.length - 1))], null);
}

/**
 * Keeps the value that is being read true of its chart, after that has been redrawn.
 * @returns {void}
 */
export function refreshReadout() {
  if (reading === null) return;
  const { chart, stop, pointer } = reading;
  if (!chart.isConnected) return hide();
  const stops = stopsOf(chart);
  show(chart, pointer ? nearest(chart, pointer) : (stops.find((other) => isSame(other, stop)) ?? stops.findLast((other) => other[0] <= stop[0])), pointer);
}

document.addEventListener("pointermove", point);
document.addEventListener("pointerdown", point);
document.addEventListener("keydown", step);
document.addEventListener("focusin", (event) => {
  const chart = chartOf(event);
  if (chart === null) hide();
  else if (chart !== reading?.chart) show(chart, stopsOf(chart).at(-1), null);
});
