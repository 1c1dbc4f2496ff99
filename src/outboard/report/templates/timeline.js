"use strict";
// Times are microseconds. A span is [start, length, label, how many things, their busy time].
const chart = JSON.parse(document.getElementById("chart").textContent);
const canvas = document.getElementById("timeline");
const tip = document.getElementById("tip");
const pen = canvas.getContext("2d");
const LEFT = 116, AXIS = 22, TITLE = 24, GRAPH = 84;

let from = 0, to = chart.length, drag = null, width = 0;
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
  if (kind !== "kernel") return kind === "prepare" ? "cause2" : kind;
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
  const step = roundUp(((to - from) * 110) / (width - LEFT));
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
    if (lane) write(lane.name, 12, top + room / 2, "quiet");
    if (link) {
      write("link speed", 12, top + room / 2 - 16, "quiet");
      write("─── up", 12, top + room / 2, "up");
      write("╌╌╌ down", 12, top + room / 2 + 16, "down");
    }
  }
  pen.beginPath();
  pen.rect(LEFT, 0, width, height);
  pen.clip();
  for (const row of rows) row.lane ? drawLane(row) : row.link && drawLink(row);
  drawFaults();
  pen.globalAlpha = 0.2;
  if (drag) block("kernel0", drag.from, AXIS, drag.to - drag.from, height);
  canvas.dataset.shown = `${Math.round(from)} ${Math.round(to)}`;
}

function describe(left, top) {
  const row = rows.find((each) => top >= each.top && top < each.top + each.room), time = timeAt(left);
  const fault = chart.faults.find(([at]) => Math.abs(x(at) - left) < 9);
  if (fault && top < AXIS + TITLE) return fault[2];
  if (!row || left < LEFT) return "";
  if (row.link) {
    const sample = row.link.samples.findLast((each) => each[0] <= time);
    const speed = (bytes) => (bytes ? rate(bytes) : "not yet measured");
    return sample && `up ${speed(sample[1])}\ndown ${speed(sample[2])}\nround trip ${duration(sample[3])}`;
  }
  const near = (2 * (to - from)) / width;
  const span = row.lane?.spans.find(([start, length]) => start - near <= time && time <= start + length + near);
  if (!span) return "";
  const [start, length, label, things, busy] = span;
  const name = (row.lane.kind === "wait" ? "waiting for " : "") + chart.labels[label];
  const merged = things > 1 ? ` and ${things - 1} more, ${duration(busy)} in all` : "";
  return `${name}${merged}\n${duration(length)}, from ${duration(start, 5)}`;
}

canvas.onpointerdown = (event) => {
  drag = { from: event.offsetX, to: event.offsetX };
  canvas.setPointerCapture(event.pointerId);
};
canvas.onpointermove = (event) => {
  if (drag) {
    drag.to = event.offsetX;
    draw();
  }
  tip.textContent = drag ? "" : describe(event.offsetX, event.offsetY);
  tip.hidden = !tip.textContent;
  tip.style.left = `${Math.min(event.clientX + 14, innerWidth - 260)}px`;
  tip.style.top = `${event.clientY + 14}px`;
};
canvas.onpointerup = canvas.onpointercancel = () => {
  if (drag && Math.abs(drag.to - drag.from) > 4) {
    const [low, high] = [timeAt(drag.from), timeAt(drag.to)].sort((a, b) => a - b);
    if (high - low > 10) [from, to] = [low, high];
  }
  drag = null;
  draw();
};
canvas.onpointerleave = () => (tip.hidden = true);
canvas.ondblclick = () => {
  [from, to] = [0, chart.length];
  draw();
};
onresize = matchMedia("(prefers-color-scheme: dark)").onchange = draw;
draw();
