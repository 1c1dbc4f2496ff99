"use strict";
// Times are microseconds. A span is [start, length, label, how many things, their busy time],
// and for a launch also [its reason, its number].
const chart = JSON.parse(document.getElementById("chart").textContent);
const canvas = document.getElementById("timeline");
const tip = document.getElementById("tip");
const panel = document.getElementById("chosen"), invitation = panel.textContent;
const pen = canvas.getContext("2d");
const LEFT = 82, AXIS = 22, TITLE = 24, GRAPH = 84;

let from = 0, to = chart.length, drag = null, chosen = null, width = 0;
const x = (time) => LEFT + ((time - from) / (to - from)) * (width - LEFT);
const timeAt = (left) => from + ((Math.min(Math.max(left, LEFT), width) - LEFT) / (width - LEFT)) * (to - from);

function scaled(amount, units, figures = 3) {
  while (amount >= 999.5 && units.length > 1) [amount, units] = [amount / 1000, units.slice(1)];
  return `${Number(amount.toPrecision(figures))} ${units[0]}`;
}
const duration = (time, figures) => scaled(time, ["µs", "ms", "s"], figures);
const rate = (bytes) => scaled(8 * bytes, ["bit/s", "kbit/s", "Mbit/s", "Gbit/s"]);

function roundUp(amount, steps = [1, 2, 5, 10]) {
  const power = 10 ** Math.floor(Math.log10(amount));
  return power * steps.find((step) => step * power >= amount);
}

const rows = [];
let height = AXIS;
function place(row, room) {
  rows.push({ ...row, top: height, room });
  height += room + 3;
}
for (const title of new Set(chart.lanes.map((lane) => lane.title))) {
  place({ heading: title }, TITLE - 3);
  for (const lane of chart.lanes.filter((each) => each.title === title))
    place({ lane }, ["wait", "kernel"].includes(lane.kind) ? 20 : 13);
  const link = chart.links.find((each) => each.name === title);
  if (link) place({ link }, GRAPH);
}

const style = getComputedStyle(document.documentElement);
const colour = (name) => style.getPropertyValue(`--${name}`);
function tone(kind, label) {
  if (kind === "wait") return `cause${chart.causes.indexOf(label)}`;
  if (kind !== "kernel") return kind === "prepare" ? `cause${label.startsWith("compiling") ? 3 : label === "analysis" ? 5 : 2}` : kind;
  const rank = chart.kernels.indexOf(label);
  return `kernel${rank < 0 ? 6 : Math.min(rank, 6)}`;
}

function write(text, left, top, tint, align = "left", weight = 400) {
  Object.assign(pen, { fillStyle: colour(tint), textAlign: align, textBaseline: "middle" });
  pen.font = `${weight} 12px system-ui, sans-serif`;
  pen.fillText(text, left, top);
}

function block(tint, ...rectangle) {
  pen.fillStyle = colour(tint);
  pen.fillRect(...rectangle);
}

function drawLane({ lane, top, room }) {
  const tints = new Map();
  for (const [start, length, label, things, busy] of lane.spans) {
    if (start > to || start + length < from) continue;
    if (!tints.has(label)) tints.set(label, colour(tone(lane.kind, chart.labels[label])));
    const left = Math.max(x(start), LEFT), wide = Math.min(x(start + length), width) - left;
    // Where things were merged, the height shows how much of the time they filled.
    const tall = things > 1 ? room * Math.min(Math.max(busy / (length || 1), 0.15), 1) : room;
    pen.fillStyle = tints.get(label);
    pen.fillRect(left, top + room - tall, wide > 4 ? wide - 0.75 : Math.max(wide, 0.75), tall);
  }
}

function drawChosen({ row, index }) {
  const [start, length] = row.lane.spans[index];
  Object.assign(pen, { strokeStyle: colour("ink"), lineWidth: 2 }).setLineDash([]);
  pen.strokeRect(x(start) - 1, row.top - 1, x(start + length) - x(start) + 2, row.room + 2);
}

function drawLink({ link, top, room }) {
  const fastest = Math.max(...link.samples.flatMap((sample) => sample.slice(1, 3)));
  const most = roundUp(8 * fastest, [1, 1.2, 1.5, 2, 3, 4, 6, 8, 10]) / 8;
  const y = (speed) => top + room - 2 - (speed / most) * (room - 4);
  pen.lineWidth = 1.75;
  for (const [column, name] of [[2, "down"], [1, "up"]]) {
    const known = link.samples.filter((sample) => sample[column]);
    pen.beginPath();
    known.forEach((sample, index) => {
      if (index) pen.lineTo(x(sample[0]), y(known[index - 1][column]));
      pen.lineTo(x(sample[0]), y(sample[column]));
    });
    if (known.length) pen.lineTo(x(link.samples.at(-1)[0]), y(known.at(-1)[column]));
    pen.strokeStyle = colour(name);
    pen.setLineDash(name === "down" ? [5, 3] : []);
    pen.stroke();
  }
  write(rate(most), LEFT + 5, top + 9, "quiet");
  write("0", LEFT + 5, top + room - 8, "quiet");
}

function drawAxis() {
  const step = roundUp(((to - from) * 80) / (width - LEFT));
  for (let time = Math.ceil(from / step) * step; time <= to; time += step) {
    block("rule", x(time), AXIS - 4, 1, height);
    if (x(time) < width - 56) write(time ? duration(time, 9) : "0", x(time), 8, "quiet");
  }
}

function drawFaults() {
  chart.faults.forEach(([at, mended], index) => {
    pen.globalAlpha = 0.12;
    if (mended) block("bad", x(at), AXIS, x(mended) - x(at), height);
    pen.globalAlpha = 1;
    block("bad", x(at) - 1, AXIS, 2, height);
    block("bad", x(at) - 9, AXIS, 18, 17);
    write(index + 1, x(at), AXIS + 9, "card", "center", 600);
  });
}

function draw() {
  width = canvas.clientWidth;
  canvas.style.height = `${height}px`;
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  pen.scale(devicePixelRatio, devicePixelRatio);
  for (const row of rows) if (!row.heading) block("track", LEFT, row.top, width, row.room);
  drawAxis();
  for (const { heading, lane, link, top, room } of rows) {
    if (heading) write(heading, 0, top + room / 2 + 2, "ink", "left", 600);
    if (lane) write(lane.name, 6, top + room / 2, "quiet");
    if (link) {
      write("link speed", 6, top + room / 2 - 16, "quiet");
      write("── up", 6, top + room / 2, "up");
      write("╌╌ down", 6, top + room / 2 + 16, "down");
    }
  }
  pen.beginPath();
  pen.rect(LEFT, 0, width, height);
  pen.clip();
  for (const row of rows) row.lane ? drawLane(row) : row.link && drawLink(row);
  drawFaults();
  if (chosen) drawChosen(chosen);
  pen.globalAlpha = 0.2;
  if (drag) block("kernel0", drag.from, AXIS, drag.to - drag.from, height);
  canvas.dataset.shown = `${Math.round(from)} ${Math.round(to)}`;
}

// What is where

const lanes = rows.filter((row) => row.lane);
const rowAt = (top) => rows.find((row) => top >= row.top - 1 && top < row.top + row.room + 2);

/** The index of the span that holds a time or, failing that, of the nearest within reach. */
function nearest(spans, time, reach) {
  let best = -1;
  spans.forEach(([start, length], index) => {
    const distance = Math.max(start - time, time - start - length, 0);
    if (distance <= reach) [best, reach] = [index, distance];
  });
  return best;
}

function spanAt(left, top, pixels) {
  const row = rowAt(top);
  if (!row?.lane || left < LEFT) return null;
  const index = nearest(row.lane.spans, timeAt(left), (pixels * (to - from)) / (width - LEFT));
  return index < 0 ? null : { row, index };
}

function describeSpan({ row: { lane }, index }) {
  const [start, length, label, things, busy, note, number] = lane.spans[index];
  let name = chart.labels[label];
  if (lane.kind === "wait") name = `waiting for ${name}`;
  else if (lane.kind === "up" || lane.kind === "down") name = `${lane.name}, ${lane.title}`;
  else name += `${number ? `, launch ${number.toLocaleString("en")}` : ""}${lane.name === "analysis" ? "" : `, on ${lane.title}`}`;
  const merged = things > 1 ? `, with ${things - 1} shorter that bring it to ${duration(busy)}` : "";
  const why = note === undefined ? "" : `\nWhy: ${chart.labels[note]}`;
  return `${name}\n${duration(length)}, from ${duration(start, 5)}${merged}${why}`;
}

function describe(left, top, pixels) {
  const fault = chart.faults.find(([at]) => Math.abs(x(at) - left) < 9);
  if (fault && top < AXIS + TITLE) return fault[2];
  const link = rowAt(top)?.link, span = spanAt(left, top, pixels);
  if (span) return describeSpan(span);
  const sample = left >= LEFT && link?.samples.findLast((each) => each[0] <= timeAt(left));
  const speed = (bytes) => (bytes ? rate(bytes) : "not yet measured");
  return sample ? `up ${speed(sample[1])}\ndown ${speed(sample[2])}\nround trip ${duration(sample[3])}` : "";
}

// Moving about

function show(start, length) {
  length = Math.min(Math.max(length, 10), chart.length);
  from = Math.min(Math.max(start, 0), chart.length - length);
  to = from + length;
  draw();
}
const showAll = () => show(0, chart.length);

function middle({ row, index }) {
  const [start, length] = row.lane.spans[index];
  return start + length / 2;
}

function zoom(factor) {
  const length = (to - from) / factor;
  show((chosen ? middle(chosen) : (from + to) / 2) - length / 2, length);
}

function choose(span, text = span && describeSpan(span)) {
  chosen = span;
  panel.textContent = text || invitation;
  if (span) {
    const [start, length] = span.row.lane.spans[span.index];
    if (start > to || start + length < from) return show(middle(span) - (to - from) / 2, to - from);
  }
  draw();
}

function step(across, down) {
  if (!chosen) return choose({ row: lanes[0], index: nearest(lanes[0].lane.spans, from, Infinity) });
  const within = (index, list) => Math.min(Math.max(index, 0), list.length - 1);
  const row = lanes[within(lanes.indexOf(chosen.row) + down, lanes)], { spans } = row.lane;
  const index = row === chosen.row ? within(chosen.index + across, spans) : nearest(spans, middle(chosen), Infinity);
  choose({ row, index });
}

const keys = {
  ArrowLeft: () => step(-1, 0), ArrowRight: () => step(1, 0),
  ArrowUp: () => step(0, -1), ArrowDown: () => step(0, 1),
  Home: () => step(-Infinity, 0), End: () => step(Infinity, 0),
  "+": () => zoom(2), "=": () => zoom(2), "-": () => zoom(0.5), 0: showAll,
  Escape: () => choose(null),
};
canvas.onkeydown = (event) => {
  if (!keys[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  keys[event.key]();
};

// A mouse drags out the range to zoom to. One finger moves the view, and two stretch it.
const pointers = new Map();
let moved = false;
canvas.onpointerdown = (event) => {
  pointers.set(event.pointerId, { left: event.offsetX, first: event.offsetX, time: timeAt(event.offsetX) });
  moved = pointers.size > 1;
  canvas.setPointerCapture(event.pointerId);
};
canvas.onpointermove = (event) => {
  const pointer = pointers.get(event.pointerId), mouse = event.pointerType === "mouse";
  if (pointer) {
    pointer.left = event.offsetX;
    moved ||= Math.abs(pointer.left - pointer.first) > (mouse ? 4 : 8);
  }
  if (pointer && moved && mouse) {
    drag = { from: pointer.first, to: pointer.left };
    draw();
  } else if (pointer && moved) {
    const [one, other] = pointers.values();
    const apart = other && Math.abs(other.time - one.time) / Math.max(Math.abs(other.left - one.left), 1);
    const length = apart ? apart * (width - LEFT) : to - from;
    show(one.time - ((one.left - LEFT) / (width - LEFT)) * length, length);
  }
  tip.textContent = mouse && !drag ? describe(event.offsetX, event.offsetY, 3) : "";
  tip.hidden = !tip.textContent;
  tip.style.left = `${Math.max(Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 8), 0)}px`;
  tip.style.top = `${Math.min(event.clientY + 14, innerHeight - tip.offsetHeight)}px`;
};
canvas.onpointerup = (event) => {
  const place = [event.offsetX, event.offsetY, event.pointerType === "mouse" ? 3 : 16], range = drag;
  canvas.onpointercancel(event);
  if (range) show(timeAt(Math.min(range.from, range.to)), Math.abs(timeAt(range.to) - timeAt(range.from)));
  else if (!moved) choose(spanAt(...place), describe(...place));
};
canvas.onpointercancel = (event) => {
  pointers.delete(event.pointerId);
  drag = null;
};
canvas.onpointerleave = () => (tip.hidden = true);
canvas.ondblclick = document.getElementById("zoom-all").onclick = showAll;
document.getElementById("zoom-in").onclick = () => zoom(2);
document.getElementById("zoom-out").onclick = () => zoom(0.5);
onresize = matchMedia("(prefers-color-scheme: dark)").onchange = draw;
draw();
