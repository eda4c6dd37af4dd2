"use strict";
// Users' texts, labels and column names enter the page only as text nodes. The one exception is the
// explanation's view, which the server has escaped.

const MOST_ANSWERS = 5, MOST_FIELDS = 100, TYPING_PAUSE_MS = 120;
const $ = id => document.getElementById(id);

let fields = [];  // Each has a column's name (null for a model of unnamed numbers) and a function that reads its cell.
let target = null;  // The label's key, if the server learns.
let lastLesson = null, latestQuestion = 0, typing;

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function say(id, text) {
  $(id).textContent = text;
  $(id).hidden = !text;
}

function percent(share) {
  if (share > 0 && share < 0.0005) return "<0.1%";
  return share >= 0.9995 && share < 1 ? ">99.9%" : `${(100 * share).toFixed(1)}%`;
}

function counted(n, one, many) {
  return `${n.toLocaleString("en")} ${n === 1 ? one : many}`;
}

// A label such as a 64-bit id would be rounded as a number, and the server also knows it by its digits.
function keepDigits(key, value, context) {
  return Number.isInteger(value) && !Number.isSafeInteger(value) && context ? context.source : value;
}

async function call(route, body) {
  const token = sessionStorage.getItem("token");
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const post = { method: "POST", body: JSON.stringify(body), headers: { ...headers, "Content-Type": "application/json" } };
  const response = await fetch(route, body ? post : { headers }).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  if (response.status === 401) {
    $("sign-in").hidden = false;
    document.querySelector("main").hidden = true;
    sessionStorage.removeItem("token");
    throw new Error(token ? "That is not the server's token." : "");
  }
  const result = JSON.parse(await response.text(), keepDigits);
  if (!response.ok) throw new Error(result.error);
  // A lesson's notices come in a header.
  return { notices: JSON.parse(response.headers.get("Tallybayes-Notices") ?? "[]"), ...result };
}

function showingErrors(action) {
  return async event => {
    if (event?.type === "submit") event.preventDefault();
    if (event?.detail > 1) return;  // The second half of a double click, under which the list may have moved.
    try {
      await action();
    } catch (error) {
      say("problem", error.message);
    }
  };
}

// The form.

function field(name, cell) {
  const isImage = cell.contentEncoding === "base64", isList = [cell.type].flat().includes("array");
  const input = isImage
    ? element("input", { type: "file", accept: "image/*" })
    : element("textarea", { rows: 1, dir: "auto", placeholder: isList ? "Numbers, with commas between" : "" });
  $("row").append(element("label", {}, element("bdi", {}, name ?? "Row"), input));
  if (isImage) return { name, read: () => input.files[0] && dataUrl(input.files[0]) };
  return { name, read: () => (!input.value.trim() ? undefined : isList ? numbers(input.value) : input.value) };
}

// What is not a number is sent as typed, so that the server's message can name it.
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
  const given = cells.filter(([, value]) => value !== undefined);
  if (!given.length) return null;
  return given[0][0] === null ? { ...given[0][1] } : Object.fromEntries(given);
}

// Answers and lessons.

async function showModel() {
  const model = await call("model");
  const accuracy = model.estimate ? ` Its accuracy is estimated at ${percent(model.estimate.accuracy)}.` : "";
  say("about", `It has learned ${counted(model.rows, "row", "rows")} in ${counted(model.classes.length, "class", "classes")}.${accuracy}`);
  $("classes").replaceChildren(...model.classes.slice(0, 1000).map(label => element("option", { value: label })));
  return model;
}

async function ask() {
  const question = ++latestQuestion;
  let row, answers = [], explanations = [], notices = [], problem = "";
  try {
    if ((row = await currentRow())) {
      [{ answers, notices }, { explanations }] = await Promise.all([
        call("predict", { rows: [row], top: MOST_ANSWERS }),
        call("explain", { rows: [row], html: true }),
      ]);
    }
  } catch (error) {
    problem = error.message;
  }
  if (question !== latestQuestion) return;  // The user has typed on.
  say("problem", problem);
  say("notices", notices.join(" "));
  say("hint", !row ? "They appear as you type." : target !== null && answers.length ? "Click the right class to teach it." : "");
  $("other").hidden = !row || target === null;
  $("answers").replaceChildren(...answers.flatMap(answer => ranked(answer, row)));
  $("why").innerHTML = explanations[0]?.html ?? "";
  $("evidence").hidden = !explanations.length;
}

function ranked(answer, row) {
  const items = [];
  for (let rank = 1; `top_${rank}` in answer; rank++) {
    const label = answer[`top_${rank}`], share = answer[`top_${rank}_probability`];
    const item = element(target === null ? "div" : "button", {}, element("bdi", {}, String(label)), element("b", {}, percent(share)));
    item.style.setProperty("--share", `${100 * share}%`);
    if (target !== null) item.onclick = showingErrors(() => teach("learn", { ...row, [target]: label }));
    items.push(element("li", {}, item));
  }
  return items;
}

async function teach(verb, lesson) {
  const buttons = $("verdict").querySelectorAll("button");
  buttons.forEach(button => (button.disabled = true));
  try {
    const { notices } = await call(verb, { rows: [lesson] });
    lastLesson = lesson;
    await Promise.all([showModel(), ask()]);
    $("taught").firstChild.textContent = [`${verb === "learn" ? "Learned" : "Forgot"} it as “${lesson[target]}”.`, ...notices].join(" ");
    $("taught").hidden = false;
    $("undo").hidden = verb !== "learn";
  } finally {
    buttons.forEach(button => (button.disabled = false));
  }
}

async function start() {
  // The token comes after the #, which browsers never send, and is taken out of the address at once.
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) {
    sessionStorage.setItem("token", token);
    history.replaceState(null, "", location.pathname);
  }
  const [model, api] = await Promise.all([showModel(), call("openapi.json")]);
  const { Row, LabelledRow } = api.components.schemas;
  target = "/learn" in api.paths ? LabelledRow.required[0] : null;
  const important = new Set(model.columns.slice(0, MOST_FIELDS).map(column => column.name));
  const columns = Object.entries(Row.properties).filter(([name]) => important.has(name));
  $("row").replaceChildren();
  fields = columns.length ? columns.map(([name, cell]) => field(name, cell)) : [field(null, { type: "array" })];
  $("sign-in").hidden = true;
  document.querySelector("main").hidden = false;
  $("row").elements[0].focus();
  await ask();
}

$("row").oninput = () => {
  $("taught").hidden = true;
  clearTimeout(typing);
  typing = setTimeout(ask, TYPING_PAUSE_MS);
};
$("other").onsubmit = showingErrors(async () => {
  await teach("learn", { ...(await currentRow()), [target]: $("other-class").value.trim() });
  $("other").reset();
});
$("undo").onclick = showingErrors(() => teach("forget", lastLesson));
$("sign-in").onsubmit = showingErrors(() => {
  sessionStorage.setItem("token", $("token").value.trim());
  return start();
});
onhashchange = showingErrors(start);
showingErrors(start)();
