// The page of `ompkit show --html`. Only the rows in view are in the document, and a frame is parsed
// when it is opened, so that a page of any size opens at once.

/** @typedef {"prose" | "thinking" | "action" | "result" | "error"} Role */
/**
 * @typedef {object} PageRow
 * @property {number} call
 * @property {"driver" | "omp" | "model"} lane
 * @property {string} label
 * @property {[Role, string][]} parts
 * @property {number[]} frames
 * @property {string} [agent]
 * @property {number} [ms]
 * @property {string} [note]
 * @property {string[]} [marks]
 * @property {boolean} [abandoned]
 * @property {string} [args]
 * @property {string} [diff]
 */

const ROW_PIXELS = 28;
const LANE_PIXELS = 18;
const TRACK_PIXELS = 14;
const SUMMARY_CHARS = 240;
const FRAMES_AT_ONCE = 200;
const OWN_LANES = ["driver", "omp", "model"];
const HEADINGS = { prose: "Text", thinking: "Thinking", action: "", result: "Result", error: "Error" };

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} kind
 * @returns {T}
 */
function find(id, kind) {
  const found = document.getElementById(id);
  if (found instanceof kind) return found;
  throw new Error(`the page has no ${id}`);
}

/**
 * A string among the children becomes a text node, whatever it holds.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

const list = find("list", HTMLDivElement);
const rowsInView = find("rows", HTMLDivElement);
const detail = find("detail", HTMLElement);
const canvas = find("lanes", HTMLCanvasElement);
const laneNames = find("lane-names", HTMLDivElement);
const search = find("search", HTMLInputElement);
const inFrames = find("in-frames", HTMLInputElement);
const onlyFaults = find("faults", HTMLInputElement);
const laneFilter = find("lane", HTMLSelectElement);
const kindFilter = find("kind", HTMLSelectElement);

/** @type {{title: string, rows: PageRow[]}} */
const { title, rows } = JSON.parse(find("data", HTMLScriptElement).text);
const agents = [...new Set(rows.flatMap((row) => row.agent ?? []))];
const agentLanes = new Map(agents.map((agent, place) => [agent, OWN_LANES.length + place]));

/** The places of the rows that the search and the filters let through. */
let shown = rows.map((_, place) => place);
let chosen = 0;
/** @type {string[] | undefined} */
let frameLines;

/**
 * @param {number} place
 * @returns {[stream: string, line: number, text: string]}
 */
function frame(place) {
  frameLines ??= find("frames", HTMLScriptElement).text.split("\n");
  return JSON.parse(frameLines[place] ?? "");
}

/** @param {PageRow} row */
function laneOf(row) {
  return row.agent === undefined ? OWN_LANES.indexOf(row.lane) : (agentLanes.get(row.agent) ?? 0);
}

/** @param {number} lane */
function laneClass(lane) {
  return OWN_LANES[lane] ?? "subagent";
}

/** @param {PageRow} row */
function isFault(row) {
  return row.marks !== undefined || row.parts.some(([role]) => role === "error");
}

/** @param {number} ms */
function duration(ms) {
  if (ms < 100_000) return `${(ms / 1000).toFixed(ms < 10_000 ? 2 : 1)}s`;
  return ms < 6_000_000 ? `${Math.round(ms / 60_000)}min` : `${Math.round(ms / 3_600_000)}h`;
}

/** @returns {RegExp | undefined} */
function wanted() {
  const text = search.value.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  return text ? new RegExp(`(${text})`, "i") : undefined;
}

/**
 * @param {string} text
 * @returns {(Node | string)[]}
 */
function highlighted(text) {
  const pattern = wanted();
  const pieces = pattern ? text.split(pattern) : [text];
  if (pieces.length > 2000) return [text];
  return pieces.map((piece, place) => (place % 2 ? make("mark", "", piece) : piece));
}

/**
 * @param {PageRow} row
 * @param {number} place
 * @param {number} position
 */
function rowElement(row, place, position) {
  const lane = laneOf(row);
  const track = make("span", "track");
  track.style.setProperty("--dot", `${(Math.min(lane, OWN_LANES.length) + 0.5) * TRACK_PIXELS}px`);
  const hasProse = row.parts.some(([role]) => role === "prose");
  const parts = row.parts
    .filter(([role]) => role !== "thinking" || !hasProse)
    .map(([role, text]) => {
      const lead = role === "result" ? "→ " : "";
      return make("span", role, lead, ...highlighted(text.slice(0, SUMMARY_CHARS)));
    });
  const [mark, ...otherMarks] = row.marks ?? [];
  const more = otherMarks.length ? ` +${otherMarks.length}` : "";
  const element = make(
    "div",
    `row ${laneClass(lane)}`,
    make("span", "time", row.ms === undefined ? "" : duration(row.ms)),
    track,
    make("span", "label", row.label),
    row.agent === undefined ? "" : make("span", "agent", row.agent),
    make("span", "summary", ...parts, parts.length ? "" : make("span", "note", row.note ?? "")),
    mark ? make("span", "badge", `${mark.split(":")[0]}${more}`) : "",
  );
  element.classList.toggle("input", row.label === "input");
  element.classList.toggle("abandoned", row.abandoned === true);
  element.id = `option-${place}`;
  element.role = "option";
  element.ariaSelected = String(place === chosen);
  element.ariaPosInSet = String(position + 1);
  element.ariaSetSize = String(shown.length);
  element.style.top = `${position * ROW_PIXELS}px`;
  element.addEventListener("click", () => choose(place));
  return element;
}

function drawRows() {
  rowsInView.style.height = `${shown.length * ROW_PIXELS}px`;
  const first = Math.max(0, Math.floor(list.scrollTop / ROW_PIXELS) - 5);
  const places = shown.slice(first, first + Math.ceil(list.clientHeight / ROW_PIXELS) + 10);
  rowsInView.replaceChildren(
    ...places.flatMap((place, offset) => {
      const row = rows[place];
      return row ? rowElement(row, place, first + offset) : [];
    }),
  );
  list.setAttribute("aria-activedescendant", places.includes(chosen) ? `option-${chosen}` : "");
}

function drawLanes() {
  const names = [...laneNames.children];
  const [width, height] = [canvas.clientWidth, names.length * LANE_PIXELS];
  canvas.style.height = `${height}px`;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = canvas.getContext("2d");
  if (!pen) return;
  pen.scale(devicePixelRatio, devicePixelRatio);
  const colours = names.map((name) => getComputedStyle(name).color);
  const step = width / rows.length;
  const barWidth = Math.max(2, step - 2);
  pen.fillStyle = getComputedStyle(detail).borderLeftColor;
  for (const lane of names.keys()) pen.fillRect(0, (lane + 0.5) * LANE_PIXELS, width, 1);
  const faultColour = getComputedStyle(find("fault-count", HTMLSpanElement)).color;
  // Faults come last, so that their neighbours do not cover them.
  for (const faults of [false, true]) {
    /** @type {number[]} */
    const drawnTo = [];
    for (const place of shown) {
      const row = rows[place];
      if (!row || isFault(row) !== faults) continue;
      const [lane, left] = [laneOf(row), Math.floor(place * step)];
      if (drawnTo[lane] === left) continue;
      drawnTo[lane] = left;
      pen.fillStyle = faults ? faultColour : (colours[lane] ?? "");
      pen.fillRect(left, lane * LANE_PIXELS + 4, barWidth, LANE_PIXELS - 7);
    }
  }
  pen.strokeStyle = getComputedStyle(document.body).color;
  pen.strokeRect(Math.floor(chosen * step) + 0.5, 0.5, barWidth - 1, height - 1);
}

/** @param {string} diff */
function diffElement(diff) {
  const block = make("pre", "diff");
  for (const line of diff.trimEnd().split("\n")) {
    const kind = line.startsWith("+") ? "added" : line.startsWith("-") ? "removed" : "";
    block.append(make("div", kind, ...highlighted(line || " ")));
  }
  return block;
}

/** @param {number} place */
function frameElement(place) {
  const [stream, line, text] = frame(place);
  const where = `${stream === "stdout" ? "line" : stream} ${line}  `;
  const summary = make("summary", "", where, ...highlighted(text.slice(0, SUMMARY_CHARS)));
  const element = make("details", "frame", summary);
  const fill = () => element.append(make("pre", "", ...highlighted(indented(text))));
  element.addEventListener("toggle", fill, { once: true });
  return element;
}

/** @param {string} text */
function indented(text) {
  try {
    const value = JSON.parse(text);
    // A frame that would not be written back the same is shown as it came.
    return JSON.stringify(value) === text ? JSON.stringify(value, null, 2) : text;
  } catch {
    return text;
  }
}

/** @param {number[]} places */
function framesElement(places) {
  const element = make("details", "frames", make("summary", "", `Raw frames (${places.length})`));
  const more = make("button", "", "More frames");
  let count = 0;
  const addSome = () => {
    element.append(...places.slice(count, count + FRAMES_AT_ONCE).map(frameElement), more);
    count += FRAMES_AT_ONCE;
    more.hidden = count >= places.length;
  };
  element.addEventListener("toggle", addSome, { once: true });
  more.addEventListener("click", addSome);
  return element;
}

function drawDetail() {
  const row = rows[chosen];
  if (!row) return;
  const link = make("a", "", "Link to this row");
  link.href = `#row-${chosen}`;
  const name = [row.agent, row.label].filter(Boolean).join(": ");
  const facts = [row.abandoned && "on a branch that the user left", row.note].filter(Boolean);
  detail.replaceChildren(
    make("h2", laneClass(laneOf(row)), name, link),
    make("div", "note", facts.join(" · ")),
    ...(row.marks ?? []).map((mark) => make("p", "fault", ...highlighted(mark))),
  );
  for (const [role, text] of row.parts) {
    detail.append(make("h3", "", HEADINGS[role]), make("pre", role, ...highlighted(text)));
  }
  if (row.diff) detail.append(make("h3", "", "Diff"), diffElement(row.diff));
  if (row.args) detail.append(make("h3", "", "Arguments"), make("pre", "", ...highlighted(row.args)));
  if (row.frames.length) detail.append(framesElement(row.frames));
  detail.scrollTop = 0;
}

function draw() {
  drawLanes();
  rowsInView.style.height = `${shown.length * ROW_PIXELS}px`;
  const top = Math.max(0, shown.indexOf(chosen)) * ROW_PIXELS;
  list.scrollTop = Math.max(Math.min(list.scrollTop, top), top + ROW_PIXELS - list.clientHeight);
  drawRows();
  drawDetail();
}

/** @param {number | undefined} place */
function choose(place) {
  if (place === undefined) return;
  chosen = place;
  history.replaceState(null, "", `#row-${place}`);
  draw();
}

function filter() {
  const pattern = wanted();
  /** @param {PageRow} row */
  const matches = (row) => {
    const texts = [row.label, row.agent, row.note, row.args, row.diff, ...(row.marks ?? [])];
    const has = (/** @type {string | undefined} */ text) => text !== undefined && pattern?.test(text);
    if (texts.some(has) || row.parts.some(([, text]) => has(text))) return true;
    return inFrames.checked && row.frames.some((place) => has(frame(place)[2]));
  };
  shown = rows.flatMap((row, place) => {
    const passes =
      (!laneFilter.value || String(laneOf(row)) === laneFilter.value) &&
      (!kindFilter.value || row.label === kindFilter.value) &&
      (!onlyFaults.checked || isFault(row)) &&
      (!pattern || matches(row));
    return passes ? place : [];
  });
  const of = shown.length < rows.length ? `${shown.length} of ` : "";
  find("count", HTMLOutputElement).value = `${of}${rows.length} rows`;
  if (!shown.includes(chosen)) chosen = shown[0] ?? chosen;
  draw();
}

function followLink() {
  const place = Number(/^#row-(\d+)$/.exec(location.hash)?.[1] ?? chosen);
  if (!shown.includes(place)) {
    [search.value, laneFilter.value, kindFilter.value, onlyFaults.checked] = ["", "", "", false];
  }
  if (place < rows.length) chosen = place;
  filter();
}

/** @param {number} by */
function move(by) {
  choose(shown[Math.min(Math.max(shown.indexOf(chosen) + by, 0), shown.length - 1)]);
}

function nextFault() {
  const faults = shown.filter((place) => rows[place] && isFault(rows[place]));
  choose(faults.find((place) => place > chosen) ?? faults[0]);
}

function openFrames() {
  const frames = detail.querySelector("details");
  if (frames) frames.open = true;
  (frames?.querySelector("summary") ?? detail).focus();
}

/** @param {KeyboardEvent} event */
function actionFor(event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey) return undefined;
  if (key === "Escape" || (target === search && (key === "Enter" || key === "ArrowDown"))) {
    return () => list.focus();
  }
  if (target === search || target instanceof HTMLSelectElement) return undefined;
  const page = Math.floor(list.clientHeight / ROW_PIXELS);
  /** @type {Record<string, () => void>} */
  const anywhere = { "/": () => search.focus(), j: () => move(1), k: () => move(-1), n: nextFault };
  /** @type {Record<string, () => void>} */
  const inList = {
    ArrowDown: () => move(1),
    ArrowUp: () => move(-1),
    PageDown: () => move(page),
    PageUp: () => move(-page),
    Home: () => move(-rows.length),
    End: () => move(rows.length),
    Enter: openFrames,
  };
  return anywhere[key] ?? (target === list || target === document.body ? inList[key] : undefined);
}

function switchTheme() {
  const { style } = document.documentElement;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : prefersDark.matches;
  style.colorScheme = isDark ? "light" : "dark";
  drawLanes();
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
document.title = `${title} · ompkit show`;
find("title", HTMLHeadingElement).textContent = title;
const faultCount = find("fault-count", HTMLSpanElement);
const faults = rows.filter(isFault).length;
faultCount.textContent = `faults (${faults})`;
faultCount.classList.toggle("error", faults > 0);
for (const [lane, name] of [...OWN_LANES, ...agents].entries()) {
  laneNames.append(make("div", laneClass(lane), name));
  laneFilter.append(new Option(name, String(lane)));
}
for (const label of new Set(rows.map((row) => row.label))) kindFilter.append(new Option(label));
for (const control of [search, inFrames, onlyFaults, laneFilter, kindFilter]) {
  control.addEventListener("input", filter);
}
canvas.addEventListener("click", (event) => {
  const place = (event.offsetX / canvas.clientWidth) * rows.length;
  choose(shown.findLast((it) => it <= place) ?? shown[0]);
  list.focus();
});
document.addEventListener("keydown", (event) => {
  const action = actionFor(event);
  if (action) event.preventDefault();
  action?.();
});
find("theme", HTMLButtonElement).addEventListener("click", switchTheme);
prefersDark.addEventListener("change", drawLanes);
list.addEventListener("scroll", drawRows);
addEventListener("resize", draw);
addEventListener("hashchange", followLink);
followLink();
list.focus();
