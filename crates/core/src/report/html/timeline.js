// The overview timeline. One canvas draws the rows that are in sight; overview.rs gives the encoding of the slices.

const overview = JSON.parse(document.getElementById("overview-data").textContent);
const AXIS = 30;
const TRACK_NAMES = { kernels: "kernels", collectives: "RCCL", copies: "copies" };
const SHORTEST_NS = 100;

function decode(numbers) {
  let end = 0;
  return numbers.map(([gap, length, idle, count, place, rest]) => {
    end += gap + length;
    return { start: end - length, end, busy: length - idle, count, place: place - 1, longest: length - rest };
  });
}

/** The place of the first slice that ends at this time or later. */
function firstAfter(slices, ns) {
  let [low, high] = [0, slices.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (slices[middle].end < ns) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** A moment, with enough digits to tell it from one that is `step` away, as --from and --to take it. */
function moment(ns, step, space = "") {
  const [unit, scale] = ns >= 1e9 ? ["s", 1e9] : ns >= 1e6 ? ["ms", 1e6] : [space ? "µs" : "us", 1e3];
  const decimals = Math.min(Math.log10(scale), Math.max(0, Math.ceil(Math.log10(scale / step))));
  return `${(ns / scale).toFixed(decimals)}${space}${unit}`;
}

class Timeline {
  constructor() {
    // Many GPUs get thin rows, so that one that lags stands out from its neighbours.
    this.isDense = overview.gpus.length > 8;
    this.rows = [];
    this.height = AXIS + 4;
    for (const { label, tracks } of overview.gpus) {
      tracks.forEach(([track, numbers], at) => {
        const roomy = track === "kernels" && overview.gpus.length <= 2 ? 48 : 22;
        const height = this.isDense ? Math.max(4, 12 / tracks.length) : roomy;
        this.rows.push({ label, track, slices: decode(numbers), top: this.height, height, isFirst: at === 0 });
        this.height += height + (this.isDense ? 0 : 3);
      });
      this.height += 3;
    }
    const edges = this.rows.flatMap(({ slices }) => [slices[0].start, slices.at(-1).end]);
    this.work = [Math.min(...edges), Math.max(...edges)];
    this.end = Math.max(data.wall_ns, this.work[1], SHORTEST_NS);
    this.canvas = h("canvas", { role: "img", "aria-label": "Kernels and copies over time, for each GPU" });
    this.scroller = h("div", { id: "lanes", tabindex: 0 }, this.canvas, (this.spacer = h("div")));
    this.window = h("code.soft", { id: "window", title: "Flags for hiptracer view, report and export" });
    this.tip = h("div", { id: "tip", hidden: "" });
    this.listen();
    this.frame(...this.work, 0.01);
  }

  /** Shows a span, with a margin that is a share of it. */
  frame(from, to, margin = 0) {
    const length = Math.min(this.end, Math.max(SHORTEST_NS, (to - from) * (1 + 2 * margin)));
    this.from = Math.max(0, Math.min(this.end - length, (from + to - length) / 2));
    this.to = this.from + length;
    const flag = (ns) => moment(ns, length / 1000);
    this.window.textContent = `--from ${flag(this.from)} --to ${flag(this.to)}`;
    this.tip.hidden = true;
    this.redraw();
  }

  zoom(factor, centre = (this.from + this.to) / 2) {
    factor = Math.max(factor, SHORTEST_NS / (this.to - this.from));
    this.frame(centre - (centre - this.from) * factor, centre + (this.to - centre) * factor);
  }

  pan(share) {
    const shift = (this.to - this.from) * share;
    this.frame(this.from + shift, this.to + shift);
  }

  x(ns) {
    return this.left + ((ns - this.from) / (this.to - this.from)) * this.width;
  }

  timeAt(event) {
    const share = (event.clientX - this.canvas.getBoundingClientRect().left - this.left) / this.width;
    return this.from + Math.max(0, Math.min(1, share)) * (this.to - this.from);
  }

  listen() {
    const { canvas, scroller } = this;
    const keys = [
      [["w", "+", "="], () => this.zoom(1 / 1.5)],
      [["s", "-"], () => this.zoom(1.5)],
      [["a", "arrowleft"], () => this.pan(-0.15)],
      [["d", "arrowright"], () => this.pan(0.15)],
      [["0"], () => this.frame(0, this.end)],
    ];
    scroller.addEventListener("keydown", (event) => {
      const found = keys.find(([names]) => names.includes(event.key.toLowerCase()));
      if (!found || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      found[1]();
    });
    const onWheel = (event) => {
      const pixels = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
      const isSideways = event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY);
      if (event.ctrlKey || event.metaKey) this.zoom(2 ** ((event.deltaY * pixels) / 200), this.timeAt(event));
      else if (isSideways) this.pan(((event.deltaX || event.deltaY) * pixels) / this.width);
      else return;
      event.preventDefault();
    };
    canvas.addEventListener("wheel", onWheel, { passive: false });
    canvas.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      canvas.setPointerCapture(event.pointerId);
      this.drag = { from: this.timeAt(event), to: this.timeAt(event), pans: event.shiftKey };
    });
    canvas.addEventListener("pointermove", (event) => {
      if (!this.drag) return this.explain(event);
      if (this.drag.pans) return this.pan((this.drag.from - this.timeAt(event)) / (this.to - this.from));
      this.drag.to = this.timeAt(event);
      this.say(event, time(Math.abs(this.drag.to - this.drag.from)));
      this.redraw();
    });
    canvas.addEventListener("pointerup", () => {
      const { from, to } = this.drag ?? {};
      if (Math.abs(this.x(to) - this.x(from)) > 4) this.frame(Math.min(from, to), Math.max(from, to));
    });
    canvas.addEventListener("lostpointercapture", () => {
      this.drag = null;
      this.redraw();
    });
    canvas.addEventListener("pointerleave", () => (this.tip.hidden = true));
    canvas.addEventListener("dblclick", () => this.frame(...this.work, 0.01));
    scroller.addEventListener("scroll", () => this.redraw());
    new ResizeObserver(() => this.redraw()).observe(scroller);
  }

  nameOf(row, { place }) {
    if (row.track === "copies") return data.copies.rows[place]?.direction ?? "copy";
    return data.kernels.rows[place]?.short_name ?? "a kernel that is not in the table";
  }

  colourOf(row, { place }) {
    return row.track === "kernels" ? (kernelColours[place] ?? "other") : row.track;
  }

  say(event, ...content) {
    this.tip.replaceChildren(...content);
    this.tip.hidden = false;
    const left = Math.max(0, Math.min(event.clientX + 14, innerWidth - this.tip.offsetWidth - 20));
    const below = event.clientY + 16 + this.tip.offsetHeight < innerHeight;
    const top = below ? event.clientY + 16 : event.clientY - 8 - this.tip.offsetHeight;
    Object.assign(this.tip.style, { left: `${left}px`, top: `${top}px` });
  }

  /** Says what is under the pointer. */
  explain(event) {
    const y = event.offsetY + this.scroller.scrollTop;
    const row = this.rows.find(({ top, height }) => y >= top && y < top + height);
    this.tip.hidden = true;
    if (!row || event.offsetY < AXIS || event.offsetX < this.left) return;
    const [ns, pixel] = [this.timeAt(event), (this.to - this.from) / this.width];
    const next = firstAfter(row.slices, ns);
    const [before, after] = [row.slices[next - 1], row.slices[next]];
    const slice = [after, before].find((it) => it && it.start - 2 * pixel <= ns && ns <= it.end + 2 * pixel);
    const where = (start) => h("div.note", {}, `${row.label}, at ${moment(start, pixel, " ")}`);
    if (slice) {
      const busy = percent(slice.busy / (slice.end - slice.start));
      const many = `The longest of ${whole(slice.count)} in ${time(slice.end - slice.start)}, ${busy} busy`;
      const lines = [h("div.name", {}, this.nameOf(row, slice)), h("b", {}, time(slice.longest))];
      this.say(event, ...lines, h("div", {}, slice.count > 1 && many), where(slice.start));
    } else if (before && after) {
      this.say(event, `No ${TRACK_NAMES[row.track]} for ${time(after.start - before.end)}`, where(before.end));
    }
  }

  redraw() {
    this.pending ??= requestAnimationFrame(() => {
      this.pending = null;
      this.draw();
    });
  }

  draw() {
    const { canvas, scroller } = this;
    const [width, height] = [scroller.clientWidth, Math.min(this.height, 478)];
    canvas.style.height = `${height}px`;
    this.spacer.style.height = `${this.height - height}px`;
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    const [pen, style, known] = [canvas.getContext("2d"), getComputedStyle(canvas), {}];
    const use = (colour) => (pen.fillStyle = known[colour] ??= style.getPropertyValue(`--${colour}`));
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "11px system-ui, sans-serif";
    pen.textBaseline = "middle";
    const title = (row) => (this.isDense ? row.label : `${row.label} ${TRACK_NAMES[row.track]}`);
    this.left ??= Math.ceil(Math.max(...this.rows.map((row) => pen.measureText(title(row)).width))) + 16;
    this.width = Math.max(1, width - this.left - 8);

    for (const row of this.rows) {
      const top = row.top - scroller.scrollTop;
      if (top + row.height < AXIS || top > height) continue;
      use("wash");
      pen.fillRect(this.left, top, this.width, row.height);
      use("soft");
      if (row.isFirst || !this.isDense) pen.fillText(title(row), 8, top + Math.max(6, row.height / 2));
      this.drawRow(pen, use, row, top);
    }
    this.drawAxis(pen, use, width);
    if (this.drag && !this.drag.pans) {
      use("accent");
      pen.globalAlpha = 0.25;
      pen.fillRect(this.x(this.drag.from), 0, this.x(this.drag.to) - this.x(this.drag.from), height);
    }
  }

  /** A block is as high as its time was busy. Slices that are thinner than a pixel share one. */
  drawRow(pen, use, row, top) {
    const block = (colour, x, width, share) => {
      const height = Math.max(Math.min(3, row.height / 2), Math.min(1, share) * row.height);
      use(colour);
      pen.fillRect(x, top + row.height - height, width, height);
    };
    const [pixel, thin] = [(this.to - this.from) / this.width, new Map()];
    for (let at = firstAfter(row.slices, this.from); row.slices[at]?.start <= this.to; at++) {
      const slice = row.slices[at];
      const [left, right] = [this.x(Math.max(slice.start, this.from)), this.x(Math.min(slice.end, this.to))];
      const share = slice.busy / (slice.end - slice.start || 1);
      if (right - left < 2) {
        for (let x = Math.floor(left); x <= right; x++) {
          const shared = thin.get(x) ?? thin.set(x, { busy: 0, slice }).get(x);
          shared.busy += (Math.min(right, x + 1) - Math.max(left, x)) * share;
          if (slice.longest > shared.slice.longest) shared.slice = slice;
        }
        continue;
      }
      block(this.colourOf(row, slice), left, right - left - (slice.longest > 6 * pixel ? 0.5 : 0), share);
      const letters = Math.floor((right - left - 8) / 6.5);
      if (letters > 3 && !this.isDense && slice.count === 1) {
        pen.fillStyle = "#0c1018";
        pen.fillText(this.nameOf(row, slice).slice(0, letters), left + 4, top + row.height / 2, right - left - 8);
      }
    }
    thin.forEach(({ busy, slice }, x) => block(this.colourOf(row, slice), x, 1, busy));
  }

  /** The ticks, beneath a strip that shows which part of the run is in sight. */
  drawAxis(pen, use, width) {
    use("card");
    pen.fillRect(0, 0, width, AXIS);
    use("line");
    pen.fillRect(this.left, 4, this.width, 3);
    use("accent");
    const [start, length] = [this.from, this.to - this.from].map((ns) => (ns / this.end) * this.width);
    pen.fillRect(this.left + start, 4, Math.max(2, length), 3);
    const least = Math.max(1, ((this.to - this.from) / this.width) * 100);
    const step = [1, 2, 5, 10].map((it) => it * 10 ** Math.floor(Math.log10(least))).find((it) => it >= least);
    use("soft");
    for (let tick = Math.ceil(this.from / step); tick * step <= this.to && tick < Number.MAX_SAFE_INTEGER; tick++) {
      const [x, text] = [Math.round(this.x(tick * step)), moment(tick * step, step, " ")];
      pen.fillRect(x, 14, 1, AXIS - 14);
      if (x + 4 + pen.measureText(text).width < width) pen.fillText(text, x + 4, 20);
    }
  }

  content() {
    const button = (text, onclick) => h("button", { onclick }, text);
    const has = (track) => this.rows.some((row) => row.track === track);
    const kernels = data.kernels.rows.map((kernel, place) => [kernelColours[place], kernel.short_name]);
    const others = [
      kernelColours.includes("other") && ["other", "other kernels"],
      has(COLLECTIVE) && [COLLECTIVE, "RCCL"],
      has("copies") && ["copies", "copies"],
    ];
    const isCoarse = this.rows.some((row) => row.slices.some((slice) => slice.count > 1));
    return [
      h("div.tools", {},
        button("Zoom in", () => this.zoom(0.5)),
        button("Zoom out", () => this.zoom(2)),
        button("GPU work", () => this.frame(...this.work, 0.01)),
        button("Whole run", () => this.frame(0, this.end)),
        this.window),
      this.scroller,
      this.tip,
      legend([...kernels.filter(([colour]) => /^k\d/.test(colour)), ...others.filter(Boolean)]),
      note(
        "Drag or Ctrl+wheel zooms, and Shift+drag pans; so do W, S, A and D after a click. Height shows how busy. ",
        isCoarse && "Close pieces of work are joined; hiptracer view shows each."),
      omitted({ rows: overview.gpus, total: overview.total }),
    ];
  }
}

