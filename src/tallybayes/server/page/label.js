// The page of `label`: one row at a time, and what the labels so far are worth.

const DIGITS = 9, POLL_MS = 500;

let state;  // The server's latest response, which has all that the page shows.
let row = null;  // The row on the page. A new model does not redraw it, so its digits keep their meaning.
let offered = [];  // The classes that the digits pick.
let marked = [];  // What Enter gives: the likeliest class, or the tags.
let changing = false, changes = 0, polling;

// Keys are ignored until the next row is shown, so none labels a row that was not seen.
async function change(route, body) {
  if (changing) return false;
  changing = true;
  changes++;
  $("choices").ariaBusy = true;
  try {
    show(await call(route, { rows: [], ...body }), true);
    say("problem", "");
    return true;
  } catch (error) {
    say("problem", error.message);
    $("problem").scrollIntoView({ block: "nearest" });
    return false;
  } finally {
    changing = false;
    $("choices").ariaBusy = false;
  }
}

function show(next, redraw) {
  state = next;
  offerClasses(state.classes.map(([name]) => name));
  if (redraw) showRow();
  showProgress();
  clearTimeout(polling);
  if (state.busy) polling = setTimeout(poll, POLL_MS);
}

async function poll() {
  const before = changes, next = await call("state");
  if (before === changes) show(next, false);
}

// The row.

function showRow() {
  row = state.row;
  showEvidence(row);
  const coloured = [...$("why").querySelectorAll(".tb-text")];
  $("cells").replaceChildren(...(row?.cells ?? [["", "Every row has been labelled or skipped."]]).map(([name, text], _, all) => {
    const painted = coloured[row?.coloured?.indexOf(name)], cell = element("dd", { dir: "auto" }, painted ?? text);
    if (painted && painted.textContent.length < text.length) {
      cell.append(element("details", {}, element("summary", {}, "More of the text"), text));
    }
    const isLong = all.length === 1 || text.length > 40;
    return element("div", { className: isLong ? "long" : "" }, element("dt", { hidden: all.length === 1 }, name), cell);
  }));

  const known = name => knownClasses.includes(name);
  marked = [row?.label ?? row?.answer ?? []].flat().filter(known);
  // While each class can have a digit, it keeps its own. Past that, the digits go to the likeliest.
  const likeliest = knownClasses.length > DIGITS ? (row?.ranked ?? []).map(([name]) => name).filter(known) : [];
  offered = [...new Set([...likeliest, ...knownClasses])].slice(0, DIGITS);
  showChoices();
  showLists();
  $("cells").focus({ preventScroll: true });
  if (row && !knownClasses.length) otherClass.focus();
}

function showChoices() {
  const shares = new Map(row?.ranked);
  offered = [...new Set([...offered, ...marked])];
  showClasses(offered.map(name => [name, shares.get(name)]), { pick: choose, marked, numbered: true });
  const usual = state.tagging ? "Mark all of the row's tags, then accept." : "Accept the marked class, or pick another.";
  const first = state.tagging ? "Type this row's tags one by one, then accept." : "Type this row's class.";
  say("hint", !knownClasses.length ? first : marked.length || state.tagging ? usual : "Pick a class, or type a new one.");
  $("choices").hidden = !row;
  $("accept").disabled = !row || !(marked.length || state.tagging);
  $("skip").disabled = !row;
  $("undo").disabled = !state.change;
}

function give(label) {
  if (row) change("label", { rows: [row.id], label }).then(done => done && $("cells").scrollIntoView({ block: "nearest" }));
}

function choose(name) {
  if (!state.tagging) return give(name);
  marked = toggled(marked, name);
  showChoices();
  $("cells").focus({ preventScroll: true });
}

function entry({ text, label }, unanswered) {
  return element("span", {}, element("bdi", {}, text), element("small", {}, label === null ? unanswered : quoted(label)));
}

function showLists() {
  $("latest").hidden = !state.recent.length;
  $("recent").replaceChildren(...state.recent.map(one =>
    element("li", {}, entry(one, "Skipped"), button(() => change("again", { rows: [one.id] }).then(() => scrollTo(0, 0)), "Change"))));
  $("naming").hidden = !state.classes.length;
  $("old-name").replaceChildren(...state.classes.map(([value, rows]) => element("option", { value }, `${value} (${rows})`)));
}

// Progress.

function showProgress() {
  const { progress, labelled, left, file } = state;
  say("about", `${counted(labelled, "row")} labelled, and ${left.toLocaleString("en")} left. Each label is saved in ${file}.`);
  say("behind", state.problem && `The labels are saved, but the model is behind them. ${state.problem}`);
  $("encoding").hidden = state.encoded === null || state.encoded === 1;
  $("encoding").querySelector("progress").value = state.encoded ?? 0;
  $("curve").toggleAttribute("hidden", !(progress?.curve.length > 1));
  if (!progress) {
    say("estimate", "");
    return say("method", "Every fifth row is drawn at random. The model is measured on those, once there are ten.");
  }
  const [low, high] = progress.range.map(end => percent(end, 0));
  const answerable = progress.answerable
    ? ` It could answer about ${percent(progress.answerable, 0)} of the file at 95% accuracy.`
    : progress.answerable === 0 ? " No part of the file can yet be answered at 95% accuracy." : "";
  $("estimate").hidden = false;
  $("estimate").replaceChildren(`${progress.figure} `, element("b", {}, percent(progress.value, 0)), `, likely ${low} to ${high}.${answerable}`);
  say("method", `Measured on the ${counted(progress.rows, "row")} drawn at random. The others are chosen for being hard.`);
  drawCurve(progress.curve, progress.range);
}

// Only numbers enter this markup.
function drawCurve(points, [low, high]) {
  const first = points[0][0], last = points.at(-1)[0];
  const x = rows => 50 + 250 * Math.log(rows / first) / Math.log(last / first || 1) || 300, y = share => 100 - 92 * share;
  const rules = [0, 0.5, 1].map(share => `<path class="rule" d="M38 ${y(share)}H316"/><text x="33" y="${y(share) + 4}" text-anchor="end">${100 * share}%</text>`);
  const dots = points.map(([rows, share]) => `<circle cx="${x(rows)}" cy="${y(share)}" r="3"/><text x="${x(rows)}" y="116" text-anchor="middle">${+rows}</text>`);
  $("curve").innerHTML = `${rules.join("")}<path class="range" d="M${x(last)} ${y(low)}V${y(high)}"/>
    <polyline points="${points.map(([rows, share]) => [x(rows), y(share)])}"/>${dots.join("")}<text x="0" y="116">labels</text>`;
}

// Searching.

const ticks = () => [...$("matches").querySelectorAll("input")];

async function search() {
  const { found, rows } = await call("search", { rows: [], query: $("query").value });
  say("found", found > rows.length ? `The first ${rows.length} of ${counted(found, "row")}.` : `${counted(found, "row")} found.`);
  $("results").hidden = !found;
  $("all").checked = false;
  $("matches").replaceChildren(...rows.map(one =>
    element("li", {}, element("label", { className: "tick" }, element("input", { type: "checkbox", value: one.id }), entry(one, "")))));
}

async function labelMatches(label) {
  const rows = ticks().filter(tick => tick.checked).map(tick => tick.value);
  if (!rows.length) return say("found", "Tick the rows to label first.");
  if (await change("label", { rows, label, add: true })) await search();
}

async function download() {
  $("download").disabled = true;
  try {
    const href = URL.createObjectURL((await request("download")).content);
    element("a", { href, download: "labelled.csv" }).click();
  } catch (error) {
    say("behind", error.message);
  }
  $("download").disabled = false;
}

const otherClass = classForm($("other"), "Type a class (C)", "Choose", choose);
classForm($("label-matches"), "The class of the ticked rows", "Label", labelMatches);
onSubmit($("search"), search);
onSubmit($("rename"), () => change("rename", { old: $("old-name").value, new: $("new-name").value }).then(done => done && $("rename").reset()));
$("all").onchange = () => ticks().forEach(tick => (tick.checked = $("all").checked));
$("download").onclick = download;
for (const [id, action] of Object.entries({
  accept: () => give(state.tagging ? marked : marked[0]),
  skip: () => give(null),
  undo: () => change("undo", { change: state.change }),
})) $(id).onclick = event => event.detail > 1 || action();

onkeydown = event => {
  const { key, target } = event;
  if (key === "Escape") return $("cells").focus();
  if (!state || event.ctrlKey || event.metaKey || event.altKey || target.matches("input, select")) return;
  if (key === "Enter" && target.matches("button, summary")) return;
  const action = {
    enter: () => $("accept").click(),
    s: () => $("skip").click(),
    u: () => $("undo").click(),
    c: () => otherClass.focus(),
    "/": () => $("query").focus(),
  }[key.toLowerCase()] ?? (/^[1-9]$/.test(key) && key <= offered.length && (() => choose(offered[key - 1])));
  if (!action) return;
  event.preventDefault();
  if (!event.repeat) action();  // A key that is held down must not run through the file.
};

call("state").then(first => {
  document.querySelector("main").hidden = false;
  show(first, true);
}, error => say("connection", error.message));
