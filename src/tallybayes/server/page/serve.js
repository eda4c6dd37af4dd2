// The page of `serve`: a form for one row, its answers, and the lessons taught from it.

const MOST_ANSWERS = 5, MOST_LESSONS = 8, TYPING_PAUSE_MS = 120, EXCERPT = 80;

let model;  // The server's description of it, from page/form.
let fields = [];
let shown = null;  // The row that the answers on the page are for, with its view. None while they are stale.
let marked = [];  // For a tagger, the tags to teach.
let latestQuestion = 0, typing, teaching = false;
// A reload keeps what was typed, and the lessons with their Undo.
const typed = new Map(JSON.parse(sessionStorage.getItem("typed")));
let lessons = JSON.parse(sessionStorage.getItem("lessons")) ?? [];

function remember(key, value) {
  try {
    sessionStorage.setItem(key, JSON.stringify(value));
  } catch {
    sessionStorage.removeItem(key);  // It is too large, and an older value would mislead.
  }
}

// The form.

function field({ name, cells, usual }, at) {
  const id = `field-${at}`, remark = element("small", { id: `${id}-remark`, className: "remark" });
  const extras = [remark];
  let input;
  if (cells === "image") {
    input = element("input", { type: "file", accept: "image/*" });
  } else if (usual && cells === "string") {
    input = element("input", { placeholder: usual.slice(0, 4).join(", "), autocomplete: "off" });
    input.setAttribute("list", `${id}-values`);
    extras.push(element("datalist", { id: `${id}-values` }, ...usual.map(value => element("option", { value }))));
  } else {
    const range = usual && `Usually ${usual.map(end => +end.toPrecision(3)).join(" to ")}`;
    const example = { list: "Numbers, with commas between", date: "2024-03-14" }[cells];
    input = element("textarea", { rows: 1, dir: "auto", placeholder: range ?? example ?? "" });
  }
  Object.assign(input, { id }, cells !== "image" && { value: typed.get(name) ?? "" });
  input.setAttribute("aria-describedby", remark.id);
  $("row").append(element("div", {}, element("label", { htmlFor: id }, element("bdi", {}, name ?? "Row")), input, ...extras));

  function read() {
    if (cells === "image") return input.files[0] && dataUrl(input.files[0]);
    typed.set(name, input.value);
    return !input.value.trim() ? undefined : cells === "list" ? numbers(input.value) : input.value;
  }
  return { name, read, remark };
}

// What is not a number is sent as typed, so that the server refuses it.
function numbers(text) {
  return text.split(/[\s,[\]]+/).filter(Boolean).map(word => (Number.isFinite(+word) ? +word : word));
}

function dataUrl(file) {
  return new Promise(resolve => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.readAsDataURL(file);
  });
}

async function currentRow() {
  const cells = await Promise.all(fields.map(async ({ name, read }) => [name, await read()]));
  remember("typed", [...typed]);
  const given = cells.filter(([, value]) => value !== undefined);
  if (!given.length) return null;
  return given[0][0] === null ? { ...given[0][1] } : Object.fromEntries(given);
}

// Answers.

async function showModel() {
  model = await call("page/form");
  const figure = model.tagging ? "micro-F1" : "accuracy";
  const estimate = model.estimate === null ? "" : ` Its ${figure} is estimated at ${percent(model.estimate)}.`;
  const classes = model.tagging ? counted(model.classes.length, "tag") : counted(model.classes.length, "class", "classes");
  say("about", `It has learned ${counted(model.rows, "row")} with ${classes}.${estimate}`);
  offerClasses(model.classes);
}

function markStale() {
  latestQuestion++;
  shown = null;
  showWhatCanBeClicked();
}

function showWhatCanBeClicked() {
  $("teaching").ariaBusy = !shown || teaching;
  for (const one of $("teaching").querySelectorAll("button")) one.disabled = !shown || teaching;
  for (const one of $("lessons").querySelectorAll("button")) one.disabled = teaching;
}

async function ask() {
  const question = ++latestQuestion, row = await currentRow();
  const view = row ? await call("page/row", { rows: [row] }).catch(error => ({ problem: error.message })) : {};
  if (question !== latestQuestion) return;  // The user has typed on.
  const remarks = new Map(Object.entries(view.remarks ?? {})), learns = model.target !== null;
  for (const { name, remark } of fields) remark.textContent = remarks.get(name) ?? "";
  if (view.problem && fields[0].name === null) fields[0].remark.textContent = `Type ${counted(model.width, "number")}.`;
  else say("problem", view.problem ?? "");

  shown = view.ranked ? { row, view } : null;
  marked = view.answer ?? [];
  const lesson = model.tagging ? "Mark the right tags, and teach them." : "Click the right class to teach it.";
  say("hint", !row ? "They appear as you type." : !shown ? "They appear when the row can be read." : learns ? lesson : "");
  $("other").hidden = !(shown && learns);
  $("teach-tags").hidden = !(shown && learns && model.tagging);
  showAnswers();
  showEvidence(view);
}

function showAnswers() {
  const ranked = shown?.view.ranked ?? [], shares = new Map(ranked);
  const names = new Set([...ranked.slice(0, MOST_ANSWERS).map(([name]) => name), ...marked]);
  const pick = model.target !== null && choose;
  showClasses([...names].map(name => [name, shares.get(name)]), { pick, marked: model.tagging ? marked : null });
  showWhatCanBeClicked();
}

function choose(name) {
  if (!model.tagging) return teach(name);
  marked = toggled(marked, name);
  showAnswers();
}

// Lessons.

// The key stays the same while a request is retried, so a lesson whose response is lost counts once.
function send(route, row, label, options) {
  const key = crypto.getRandomValues(new Uint32Array(4)).join("-");
  return call(route, { rows: [{ ...row, [model.target]: label }], ...options }, { "Idempotency-Key": key });
}

function teach(label) {
  if (!shown) return;
  const { row } = shown;
  return changeModel(async () => {
    const earlier = lessons.find(lesson => JSON.stringify(lesson.row) === JSON.stringify(row));
    if (earlier) await takeBack(earlier);
    const { was: [was], pinned, near, notices } = await send("page/correct", row, label);
    lessons = [{ row, label, was, pinned, near, notices }, ...lessons].slice(0, MOST_LESSONS);
  });
}

// A lesson that gathered the row's copies from several labels cannot put each one back.
function canUndo({ was }) {
  return was.length <= 1;
}

async function takeBack(lesson) {
  const { row, label, was, pinned, near } = lesson;
  try {
    if (canUndo(lesson)) await send("page/undo", row, label, { was, pinned, near });
  } finally {
    lessons = lessons.filter(other => other !== lesson);
  }
}

async function changeModel(change) {
  if (teaching) return;
  teaching = true;
  showWhatCanBeClicked();
  const problem = await change().catch(error => error.message);
  showLessons();
  await showModel();
  await ask();
  if (problem) say("problem", problem);
  teaching = false;
  showWhatCanBeClicked();
}

function showLessons() {
  remember("lessons", lessons);
  $("taught").hidden = !lessons.length || model.target === null;
  $("lessons").replaceChildren(...lessons.map(lesson => {
    const cells = Object.values(lesson.row).join(" · ").replace(/data:image\S*/g, "An image");
    const before = lesson.was.length ? `, and was ${lesson.was.map(quoted).join(" and ")}` : "";
    return element("li", {},
      element("span", {},
        element("bdi", {}, cells.length > EXCERPT ? `${cells.slice(0, EXCERPT)}…` : cells),
        element("small", {}, [`Is ${quoted(lesson.label)}${before}.`, ...lesson.notices].join(" "))),
      canUndo(lesson) ? button(() => changeModel(() => takeBack(lesson)), "Undo") : "");
  }));
  showWhatCanBeClicked();
}

async function start() {
  await showModel();
  fields = (model.width ? [{ name: null, cells: "list" }] : model.fields).map(field);
  document.querySelector("main").hidden = false;
  $("row").elements[0].focus();
  showLessons();
  await ask();
}

$("row").oninput = () => {
  markStale();
  clearTimeout(typing);
  typing = setTimeout(ask, TYPING_PAUSE_MS);
};
onSubmit($("row"), ask);
classForm($("other"), "Another class", "Choose", choose);
$("teach-tags").onclick = () => teach(marked);
start().catch(error => say("connection", error.message));
