// @ts-check
// Draws the report from its embedded data. Every string from the capture enters the page as a text
// node, never as markup.
"use strict";

/**
 * @typedef {{number: number, text: string}} Line
 * @typedef {{role: string, call: string, is_guilty: boolean, place: ?string, line: ?number,
 *   callers: string[], excerpt: Line[]}} Step
 * @typedef {{label: string, layouts: number[], contents: string[], touched: boolean[]}} Row
 * @typedef {{frame: number, kind: string, call: string, description: string, is_named: boolean,
 *   skipped: number}} Column
 * @typedef {{layouts: string[], rows: Row[], columns: Column[], note: ?string}} Timeline
 * @typedef {{severity: string, rule: string, message: string, fix: string, objects: string[],
 *   labels: string[], count: number, fingerprint: string, story: Step[], timeline: ?Timeline}} Finding
 * @typedef {{title: string, detail: string, timeline: Timeline}} Picture
 * @typedef {{calls: number, description: string, severity: ?string}} Bar
 * @typedef {{title: string, about: string, tally: [string, string][], warnings: string[],
 *   findings: Finding[], findings_note: ?string, overview: {title: string, bars: Bar[]},
 *   images: Picture[], images_note: ?string, facts: [string, string][]}} ReportData
 * @typedef {Node | string | null | undefined | false} Child
 */

const OPEN_AT_FIRST = 3;
/** @type {Record<string, string>} */
const LETTERS = { write: "W", read: "R", discard: "D", transition: "T" };
/** @type {[RegExp, string][]} */
const LAYOUT_COLORS = [
  [/UNDEFINED|PREINITIALIZED/, "#8a93a0"],
  [/READ_ONLY/, "#3f9b6b"],
  [/DEPTH|STENCIL/, "#8f6fd0"],
  [/ATTACHMENT/, "#3f83d6"],
  [/TRANSFER_DST/, "#d9892b"],
  [/TRANSFER_SRC/, "#b9a428"],
  [/PRESENT/, "#d0679f"],
  [/GENERAL/, "#2aa3ad"],
];

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @param {string} tag
 * @param {string} className
 * @param {...Child} children
 */
function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  for (const child of children) if (child) element.append(child);
  return element;
}

/**
 * Lets the pointer and the arrow keys choose one of `items`, and shows its description.
 * @param {HTMLElement} area
 * @param {HTMLElement[][]} items each with the elements that stand for it, the one to mark first
 * @param {string[]} descriptions
 * @param {number} first
 */
function readout(area, items, descriptions, first) {
  const line = make("p", "reading faint");
  line.setAttribute("aria-live", "polite");
  let chosen = first;
  /** @param {number} position */
  const choose = (position) => {
    items[chosen]?.[0].classList.remove("chosen");
    chosen = Math.max(0, Math.min(items.length - 1, position));
    items[chosen]?.[0].classList.add("chosen");
    line.textContent = descriptions[chosen] ?? "";
  };
  items.forEach((parts, position) => {
    for (const part of parts) part.addEventListener("pointerenter", () => choose(position));
  });
  area.tabIndex = 0;
  area.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity }[event.key];
    if (step === undefined) return;
    event.preventDefault();
    choose(chosen + step);
    items[chosen]?.[0].scrollIntoView({ block: "nearest", inline: "nearest" });
  });
  choose(first);
  return line;
}

/**
 * @param {string} tag
 * @param {string | undefined} layout
 * @param {string} contents
 */
function swatch(tag, layout, contents) {
  const element = make(tag, `state ${contents}`);
  const color = LAYOUT_COLORS.find(([pattern]) => pattern.test(layout ?? ""))?.[1];
  if (layout) element.style.setProperty("--layout", color ?? "#a8795a");
  return element;
}

/** @param {Timeline} timeline */
function legend({ layouts, rows, columns }) {
  const contents = new Set(rows.flatMap((row) => row.contents));
  const kinds = new Set(columns.map((column) => column.kind));
  return make(
    "div",
    "legend",
    ...layouts.filter(Boolean).map((name) => make("span", "", swatch("i", name, "defined"), name)),
    ...[...contents].map((it) => make("span", "", make("i", `state pattern ${it}`), it)),
    ...[...kinds].map((it) => make("span", "", make("b", "mark", LETTERS[it]), it)),
  );
}

/** @param {Timeline} timeline */
function drawTimeline(timeline) {
  const { layouts, rows, columns, note } = timeline;
  const frames = make("tr", "", make("th", ""));
  const calls = make("tr", "", make("th", ""));
  const lines = rows.map((row) => make("tr", "", make("th", "", row.label)));
  for (const line of [frames, calls, ...lines]) line.firstElementChild?.setAttribute("scope", "row");
  const items = columns.map((column, x) => {
    if (column.skipped > 0) {
      for (const line of [frames, calls]) line.append(make("th", "gap"));
      for (const line of lines) line.append(make("td", "gap", "⋯"));
    }
    const heading = /** @type {HTMLTableCellElement} */ (frames.lastElementChild);
    if (x > 0 && !column.skipped && columns[x - 1].frame === column.frame) heading.colSpan += 1;
    else frames.append(make("th", "frame", `frame ${column.frame}`));
    const named = column.is_named ? " named" : "";
    const call = make("th", `call${named}`, make("span", "", column.call.replace(/^vk(Cmd)?/, "")));
    calls.append(call);
    const cells = rows.map((row, y) => {
      const cell = swatch("td", layouts[row.layouts[x]], row.contents[x] + named);
      if (row.touched[x]) cell.append(make("b", "mark", LETTERS[column.kind]));
      return lines[y].appendChild(cell);
    });
    return [call, ...cells];
  });
  const area = make("div", "timeline", make("table", "", frames, ...lines, calls));
  area.setAttribute("aria-label", "Timeline of subresources against calls");
  const descriptions = columns.map((column) => column.description);
  const first = Math.max(0, columns.findIndex((column) => column.is_named));
  const reading = readout(area, items, descriptions, first);
  return make("div", "", area, reading, legend(timeline), note && make("p", "faint", note));
}

/** @param {Step} step */
function drawStep(step) {
  const quote = (/** @type {Line} */ line) =>
    make("span", line.number === step.line ? "here" : "", `${String(line.number).padStart(5)}  ${line.text}`);
  return make(
    "li",
    step.is_guilty ? "guilty" : "",
    make("span", "role", step.role),
    make("div", "", step.call, step.place && make("span", "place", `  ${step.place}`)),
    step.excerpt.length > 0 && make("pre", "", ...step.excerpt.map(quote)),
    ...step.callers.map((caller) => make("div", "place faint", `from ${caller}`)),
  );
}

/**
 * A card whose body is drawn when it is first opened, so that a long report loads at once.
 * @param {string} tone
 * @param {Child[]} heading
 * @param {unknown} searched
 * @param {() => Child[]} body
 * @param {boolean} isOpen
 */
function card(tone, heading, searched, body, isOpen) {
  const element = /** @type {HTMLDetailsElement} */ (make("details", `card ${tone}`));
  element.append(make("summary", "", ...heading));
  const fill = () => element.children.length === 1 && element.append(make("div", "", ...body()));
  element.addEventListener("toggle", fill);
  element.open = isOpen;
  if (isOpen) fill();
  return { element, text: wordsOf(searched).toLowerCase() };
}

/**
 * @param {unknown} value
 * @returns {string}
 */
function wordsOf(value) {
  if (typeof value === "string") return value;
  return value && typeof value === "object" ? Object.values(value).map(wordsOf).join(" ") : "";
}

/**
 * @param {Finding} finding
 * @param {number} position
 */
function findingCard(finding, position) {
  const { timeline, ...searched } = finding;
  const seen = finding.count === 1 ? "Seen once" : `Seen ${finding.count} times`;
  const inside = finding.labels.length > 0 ? ` · inside ${finding.labels.join(" > ")}` : "";
  const body = () => [
    make("p", "faint", finding.objects.join(" · ") + inside),
    make("p", "fix", make("b", "", "Fix: "), finding.fix),
    timeline && drawTimeline(timeline),
    make("ol", "story", ...finding.story.map(drawStep)),
    make("p", "faint", `${seen} · fingerprint `, make("code", "", finding.fingerprint)),
  ];
  const heading = [make("span", "badge", `${finding.severity} · ${finding.rule}`), finding.message];
  return card(finding.severity, heading, searched, body, position < OPEN_AT_FIRST);
}

/** @param {Picture} image */
function imageCard({ title, detail, timeline }) {
  const heading = [title, make("span", "faint", `  ${detail}`)];
  return card("", heading, [title, detail], () => [drawTimeline(timeline)], false);
}

/** @param {ReportData["overview"]} overview */
function drawOverview({ title, bars }) {
  byId("overview-title").textContent = title;
  const most = Math.max(1, ...bars.map((bar) => bar.calls));
  const items = bars.map((bar) => {
    const element = make("div", `bar ${bar.severity ?? ""}`);
    element.style.height = `${(100 * bar.calls) / most}%`;
    return [element];
  });
  const area = make("div", "bars", ...items.flat());
  area.setAttribute("aria-label", title);
  const first = Math.max(0, bars.findIndex((bar) => bar.severity));
  byId("overview").append(area, readout(area, items, bars.map((bar) => bar.description), first));
}

function switchTheme() {
  const root = document.documentElement.dataset;
  const isDark = root.theme ? root.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.theme = isDark ? "light" : "dark";
}

/** @param {ReturnType<typeof card>[]} cards */
function listen(cards) {
  const search = /** @type {HTMLInputElement} */ (byId("search"));
  const shown = () => cards.map((it) => it.element).filter((element) => !element.hidden);
  search.addEventListener("input", () => {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    for (const { element, text } of cards) element.hidden = !words.every((word) => text.includes(word));
    byId("matches").hidden = words.length === 0;
    byId("matches").textContent = `${shown().length} of ${cards.length} findings and images match.`;
  });
  /** @param {number} step */
  const move = (step) => {
    const list = shown();
    const current = list.findIndex((element) => element.contains(document.activeElement));
    list[Math.max(0, Math.min(list.length - 1, current + step))]?.querySelector("summary")?.focus();
  };
  /** @type {Record<string, () => void>} */
  const keys = { "/": () => search.focus(), j: () => move(1), k: () => move(-1), t: switchTheme };
  /** @type {Record<string, () => void>} */
  const keysInSearch = { Enter: () => move(1) };
  document.addEventListener("keydown", (event) => {
    const action = (event.target === search ? keysInSearch : keys)[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  });
  byId("theme").addEventListener("click", switchTheme);
}

/** @param {ReportData} report */
function draw(report) {
  document.title = `${report.title} · vkwitness`;
  byId("title").textContent = report.title;
  byId("about").textContent = report.about;
  byId("tally").append(...report.tally.map(([tone, text]) => make("span", `badge ${tone}`, text)));
  byId("warnings").append(...report.warnings.map((text) => make("div", "card warning", text)));
  const findings = report.findings.map(findingCard);
  const images = report.images.map(imageCard);
  byId("findings").append(...findings.map((it) => it.element), make("p", "faint", report.findings_note));
  byId("images").append(...images.map((it) => it.element), make("p", "faint", report.images_note));
  drawOverview(report.overview);
  for (const [name, text] of report.facts) byId("capture").append(make("dt", "", name), make("dd", "", text));
  listen([...findings, ...images]);
}

draw(JSON.parse(byId("data").textContent ?? ""));
