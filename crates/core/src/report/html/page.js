// The sections of the page. One that has nothing to show is left out.

const { totals, cluster } = data;
const timeline = overview.gpus.some((gpu) => gpu.tracks.length > 0) ? new Timeline() : null;

const CAUSES = {
  before: "Before the first work",
  host: "Host busy in its own code",
  sync: "After a wait for the GPU",
  launch: "Launch-bound",
  runtime: "In a slow runtime call",
  queued: "Launched, not started",
  unknown: data.is_lost ? "Unknown: events are missing" : "No call in the trace",
  after: "After the last work",
};

const duration = (title, key) => column.number(title, key, time);
const titled = (title, content) => content && [h("h3", {}, title), content];
const percentiles = ["p50", "p90", "p99", "max"].map((key) => duration(key, `${key}_ns`));

function heading() {
  const { files, processes, devices } = data;
  const title = files.rows[0] + (files.total > 1 ? ` and ${plural(files.total - 1, "more file")}` : "");
  document.title = `${title} – hiptracer`;
  const products = new Set(devices.rows.map((it) => [it.name, it.target].filter(Boolean).join(", ")).filter(Boolean));
  const counts = [plural(processes.total, "process", "processes"), plural(devices.total, "GPU")];
  const share = (ns) => percent(ns / totals.device_ns);
  const idle = totals.device_ns - totals.busy_kernels_ns - totals.busy_copies_ns;
  const summed = devices.total > 1 ? " over all GPUs" : "";
  return [
    h("h1", {}, title),
    note([...counts, ...[...products].slice(0, 3)].join(" · ")),
    data.failures.total > 0 && h("div.warn", { id: "failures" }, list(data.failures)),
    h("div.tiles", {},
      tile("Wall time", time(data.wall_ns), plural(totals.dispatches, "dispatch", "dispatches")),
      devices.total > 0 && [
        tile("Kernels", share(totals.busy_kernels_ns), time(totals.busy_kernels_ns) + summed),
        tile("Copies alone", share(totals.busy_copies_ns), time(totals.busy_copies_ns) + summed),
        tile("Idle", share(idle), time(idle) + summed),
      ],
      data.launch_delay && tile("Launch delay", time(data.launch_delay.p50_ns), "the median"),
      data.memory.total > 0 && tile("Peak memory", size(data.memory.rows[0].peak_bytes), data.memory.rows[0].kind)),
  ];
}

function advice() {
  if (data.devices.total === 0) return null;
  if (data.probed.total + data.counters.total > 0) {
    return h("p", {}, "Counters and probes change these times. For advice, report on a plain trace.");
  }
  const card = (it, place) =>
    h("div.advice", {},
      h("div", {}, h("b", {}, time(it.at_stake_ns)), h("span.note", {}, `${percent(it.share)} at stake`)),
      h("div", {},
        h("h3", {}, capital(it.finding), h("code", {}, it.rule)),
        list(it.evidence),
        h("p.remedy", {}, capital(data.remedies[place]))));
  const cards = data.advice.rows.map(card);
  const none = data.is_lost ? "Most rules need the events that are missing." : "No rule found anything to change.";
  const folded = (title, content) => h("details", {}, h("summary.note", {}, title), content);
  return [
    cards.length === 0 && h("p", {}, none),
    cards.length > 0 && note("By the most that each could save, of the time from the first GPU work to the last."),
    cards.slice(0, 3),
    cards.length > 3 && folded(`${plural(cards.length - 3, "more finding")}, with less at stake`, cards.slice(3)),
    omitted(data.advice),
    data.unchecked.total > 0 && folded("What this trace lacks the data to check", list(data.unchecked)),
  ];
}

function gpuTime() {
  if (data.devices.total === 0) return null;
  const kinds = ["kernels", "copies", "idle"];
  const split = (row) => bar(...kinds.map((kind) => [kind, row[`${kind}_ns`] / row.wall_ns]));
  const devices = table(data.devices, [
    column.text("GPU", "label"),
    column.chart("", split, "long"),
    ...kinds.map((kind) => duration(capital(kind), `${kind}_ns`)),
  ], 8);
  const causes = Object.entries(CAUSES).map(([key, text]) => ({ text, ns: totals.idle[`${key}_ns`] }));
  const rows = causes.filter((it) => it.ns > 0).sort((a, b) => b.ns - a.ns);
  const idle = table({ rows, total: rows.length }, [
    column.text("Why it was idle", "text"),
    column.chart("", (row) => bar(["other", row.ns / rows[0].ns]), "long"),
    duration("Time", "ns"),
    column.number("Of all", (row) => row.ns / totals.device_ns, percent),
  ]);
  const show = (gap) => {
    timeline.frame(gap.start_ns, gap.start_ns + gap.ns, 0.25);
    timeline.scroller.focus();
  };
  const link = (gap) =>
    h("button.bare.link", { title: "Show it on the timeline", onclick: () => show(gap) }, time(gap.start_ns));
  const gaps = table(data.gaps, [
    { ...duration("At", "start_ns"), ...(timeline && { show: link }) },
    duration("Length", "ns"),
    column.text("GPU", "of"),
    column.text("Cause", (gap) => CAUSES[gap.cause] ?? gap.cause),
    column.name("Next work", "before"),
    ...(data.gaps.rows.some((gap) => gap.range) ? [column.name("In range", "range")] : []),
  ], 5);
  const halves = [[devices, legend(kinds.map((kind) => [kind, kind]))], idle].map((half) => h("div", {}, half));
  return [h("div.halves", {}, halves), titled("Longest gaps", gaps)];
}

function ranks() {
  if (!cluster) return null;
  const rows = [...cluster.ranks.rows].sort((a, b) => a.rank - b.rank);
  const parts = (it) => [
    ["kernels", it.compute_ns - it.overlap_ns],
    ["overlap", it.overlap_ns],
    [COLLECTIVE, it.collectives_ns - it.overlap_ns],
  ];
  const tallest = Math.max(...rows.map((it) => parts(it).reduce((sum, [, ns]) => sum + ns, 0)));
  const stack = (it) => {
    const title = `rank ${it.rank}: compute ${time(it.compute_ns)}, RCCL ${time(it.collectives_ns)}`;
    return h("div", { title }, pieces(parts(it).map(([colour, ns]) => [colour, ns / tallest]), "height"));
  };
  const { rows: slow, total: slowCount } = cluster.stragglers;
  const none = data.is_whole ? "none" : "unknown";
  const label = (it) => (slow.includes(it.rank) ? h("b.warn", {}, `${it.rank} (straggler)`) : String(it.rank));
  return [
    h("div.tiles", {},
      tile("Imbalance", percent(cluster.imbalance), "the most compute, over the mean"),
      tile("Stragglers", slow.slice(0, 4).join(", ") + (slowCount > 4 ? ", …" : "") || none, "the worst first"),
      tile("Overlap", percent(cluster.overlap), "of RCCL's time, with compute"),
      tile("Collectives", whole(cluster.matched_collectives), "matched between ranks")),
    h(rows.length > 64 ? "div.columns" : "div.columns.few", {}, rows.map(stack)),
    h("div.ends.note", {}, [rows[0], rows.at(-1)].map((it) => it && h("span", {}, `rank ${it.rank}`))),
    legend([["kernels", "compute"], ["overlap", "compute and RCCL"], [COLLECTIVE, "RCCL"]]),
    table(cluster.ranks, [
      { ...column.number("Rank", "rank"), show: label },
      column.name("Host", "host"),
      duration("Compute", "compute_ns"),
      duration("RCCL", "collectives_ns"),
      duration("Both", "overlap_ns"),
      duration("Idle", "idle_ns"),
      duration("Waited", "waited_ns"),
      duration("Made others wait", "caused_wait_ns"),
    ], 8),
    note(capital(data.clocks)),
  ];
}

function timed(source, title, totalNs, colourOf) {
  const cell = (row) => h("div.named", {}, swatch(colourOf(row)), name(row.short_name, row.name));
  return table(source, [
    column.name(title, "name", cell),
    column.number("Count", "count"),
    duration("Total", "total_ns"),
    column.number("Share", (row) => row.total_ns / totalNs, percent),
    column.chart("", (row) => bar([colourOf(row), row.total_ns / source.rows[0].total_ns])),
    ...percentiles,
    column.chart("Spread (log)", spreadOf(source.rows)),
  ]);
}

function kernels() {
  const colours = new Map(data.kernels.rows.map((row, place) => [row, kernelColours[place]]));
  const delays = [["All kernels", data.launch_delay], ["Those that found their GPU idle", data.idle_launch_delay]];
  const rows = delays.filter(([, times]) => times).map(([text, times]) => ({ text, ...times }));
  const columns = [column.text("Kernels", "text"), column.number("Count", "count"), ...percentiles];
  return data.kernels.total > 0 && [
    timed(data.kernels, "Kernel", totals.kernels_ns, (row) => colours.get(row)),
    titled("From the launch call to the start", table({ rows, total: rows.length }, columns)),
  ];
}

function calls() {
  return data.calls.total > 0 && [
    timed(data.calls, "Function", totals.calls_ns, (row) => (row.waits ? "idle" : "kernels")),
    legend([["idle", "calls that wait for the GPU"], ["kernels", "other calls"]]),
  ];
}

/** Some copies may have no known size. */
const copied = (row) => (row.bytes != null && row.without_size > 0 ? "over " : "") + size(row.bytes);

const copies = () =>
  table(data.copies, [
    column.text("Direction", "direction"),
    column.number("Count", "count"),
    { ...column.number("Bytes", "bytes"), show: copied },
    column.number("Bandwidth", "bytes_per_second", rate),
    duration("Total", "total_ns"),
    column.chart("", (row) => bar(["copies", row.total_ns / totals.copies_ns])),
    ...percentiles,
  ]);

const memory = () =>
  table(data.memory, [
    column.text("Where", "label"),
    column.text("Kind", "kind"),
    column.number("Allocations", "allocations"),
    column.number("Peak", "peak_bytes", size),
    column.chart("", (row) => bar(["other", row.peak_bytes / data.memory.rows[0].peak_bytes])),
    duration("Peak at", "peak_at_ns"),
    column.number("Never freed", "leaks"),
    column.number("Their bytes", "leaked_bytes", size),
  ]);

const ranges = () =>
  table(data.ranges, [
    column.name("Range", "name"),
    column.number("Count", "count"),
    duration("On the host", "total_ns"),
    column.chart("", (row) => bar(["other", row.total_ns / data.ranges.rows[0].total_ns])),
    duration("GPU work launched", "gpu_ns"),
    duration("By other threads", "other_threads_gpu_ns"),
    ...percentiles,
  ]);

const counters = () =>
  table(data.counters, [
    column.name("Kernel", "of"),
    column.name("Counter", "name"),
    ...["mean", "least", "greatest"].map((key) => column.number(capital(key), key, real)),
    column.text("Source", "source"),
    column.name("Note", "note"),
  ], 20);

function probes() {
  if (data.probed.total === 0) return null;
  const place = (row) => row.source ?? `0x${row.pc.toString(16)} ${row.instruction}`;
  const site = [column.name("Kernel", "of"), column.name("Place", place), column.text("Kind", "kind")];
  const used = (row) => row.bytes_used / row.bytes_fetched;
  const finding = ([kernel, text]) => [h("span.warn", {}, text), " in ", h("code", {}, kernel)];
  return [
    data.findings.total > 0 ? list(data.findings, finding) : h("p", {}, "The probes found nothing wrong."),
    titled("Coalescing", table(data.coalescing, [
      ...site,
      column.number("Fetched", "bytes_fetched", size),
      column.number("Used", used, percent),
      column.chart("", (row) => bar([row.is_finding ? "warn" : "overlap", used(row)], ["idle", 1 - used(row)])),
    ])),
    titled("LDS banks", table(data.banks, [
      ...site,
      column.number("Cycles", "cycles"),
      column.number("At best", "least_cycles"),
      column.number("Ways", (row) => row.cycles / row.least_cycles, (ways) => ways.toFixed(1)),
    ])),
    titled("Kernels with probes", table(data.probed, [
      column.name("Kernel", "name"),
      column.text("Tool", "tool"),
      column.number("Dispatches", "dispatches"),
      column.number("With events missing", "incomplete"),
    ])),
  ];
}

const processes = () =>
  table(data.processes, [
    column.number("Pid", "pid", String),
    column.number("Rank", "rank"),
    column.name("Host", "host"),
    column.name("Command", "command"),
  ], 5);

function setTheme(theme) {
  document.documentElement.dataset.theme = theme;
  timeline?.redraw();
}

const sections = [
  ["problems", "Problems", data.problems.total > 0 && h("div.warn", {}, list(data.problems))],
  ["timeline", "Timeline", timeline?.content()],
  ["advice", "Advice", advice()],
  ["probes", "Probes", probes()],
  ["ranks", "Ranks", ranks()],
  ["gpus", "GPU time", gpuTime()],
  ["kernels", "Kernels", kernels()],
  ["counters", "Counters", counters()],
  ["calls", "Calls", calls()],
  ["copies", "Copies", copies()],
  ["memory", "Memory", memory()],
  ["ranges", "Ranges", ranges()],
  ["processes", "Processes", processes()],
].filter(([, , content]) => content);

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const followSystem = () => setTheme(prefersDark.matches ? "dark" : "light");
const flipTheme = () => setTheme(document.documentElement.dataset.theme === "dark" ? "light" : "dark");
prefersDark.addEventListener("change", followSystem);
followSystem();

const { characters, cut, version } = data.limits;
document.getElementById("no-script").replaceWith(
  h("nav", {},
    h("b", {}, "hiptracer"),
    sections.map(([id, title]) => h("a", { href: `#${id}` }, title)),
    h("button", { id: "theme", onclick: flipTheme }, "Light / dark")),
  h("main", {},
    heading(),
    sections.map(([id, title, content]) => h("section", { id }, h("h2", {}, title), content)),
    h("footer", {},
      note(
        `Written by hiptracer ${version}. `,
        cut > 0 && `Texts are cut after ${whole(characters)} characters; hiptracer report --json has them whole.`))),
);
