"use strict";
// Users' texts, labels and column names enter a page only as text nodes. The one exception is a row's
// evidence, which the server has escaped.

const RETRY_MS = 1000, SLOW_MS = 3000, MOST_OFFERED = 1000;
const $ = id => document.getElementById(id);

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function button(onclick, ...children) {
  // The second click of a double click is ignored, since the page may already show something else.
  return element("button", { type: "button", onclick: event => event.detail > 1 || onclick() }, ...children);
}

function say(id, text) {
  $(id).textContent = text;
  $(id).hidden = !text;
}

function percent(share, digits = 1) {
  const shown = +(100 * share).toFixed(digits), least = 10 ** -digits;
  if (shown === 0 && share > 0) return `<${least}%`;
  return shown === 100 && share < 1 ? `>${100 - least}%` : `${shown.toFixed(digits)}%`;
}

function counted(n, one, many = `${one}s`) {
  return `${n.toLocaleString("en")} ${n === 1 ? one : many}`;
}

// A label is a class's name, or a list of tags.
function quoted(label) {
  return [label].flat().map(name => `“${name}”`).join(", ") || "no tag";
}

// Calling the server.

// It waits out a lost connection or a wrong token, so every request must be safe to send twice.
async function request(route, body, headers = {}) {
  const slow = setTimeout(() => $("sign-in").hidden && $("connection").hidden && say("connection", "Waiting for the server…"), SLOW_MS);
  try {
    for (; ; await new Promise(resolve => setTimeout(resolve, RETRY_MS))) {
      const token = sessionStorage.getItem("token");
      const options = { headers: { ...headers, ...(token && { Authorization: `Bearer ${token}` }) }, cache: "no-store" };
      const post = body && { method: "POST", body: JSON.stringify(body) };
      const { response, content } = await fetch(route, { ...options, ...post })
        .then(async response => ({ response, content: await response.blob() }))
        .catch(() => ({}));
      if (response?.status === 401) {
        if (token === sessionStorage.getItem("token")) askForToken(token);
        continue;
      }
      const refusal = response && !response.ok && (await content.text().then(JSON.parse).catch(() => null))?.error;
      if (!response || response.status > 501) {
        const cause = refusal || "The server cannot be reached. If it has stopped, start it again.";
        say("connection", `${cause} This page keeps what you entered, and goes on by itself.`);
        continue;
      }
      say("connection", "");
      $("sign-in").hidden = true;
      if (!response.ok) throw new Error(refusal || `A proxy refused the request, with status ${response.status}.`);
      return { content, headers: response.headers };
    }
  } finally {
    clearTimeout(slow);
  }
}

async function call(route, body, headers) {
  const reply = await request(route, body, headers);
  // A lesson's notices come in a header.
  return { notices: JSON.parse(reply.headers.get("Tallybayes-Notices") ?? "[]"), ...JSON.parse(await reply.content.text(), keepDigits) };
}

// A label may be a whole number that JavaScript would round. The server takes its digits for it.
function keepDigits(key, value, { source } = {}) {
  return Number.isInteger(value) && !Number.isSafeInteger(value) && /^-?\d+$/.test(source) ? source : value;
}

function askForToken(refused) {
  say("connection", "");
  const cause = refused ? "That is not the server's token. A restart may have changed it." : "This server needs its token.";
  say("why-sign-in", `${cause} Paste the link that the command printed, or the value of TALLYBAYES_TOKEN.`);
  if ($("sign-in").hidden) {
    $("sign-in").hidden = false;
    $("token").focus();
  }
}

function keepToken(linkOrToken) {
  // A header can hold only printable ASCII.
  sessionStorage.setItem("token", linkOrToken.split("#token=").pop().replace(/[^ -~]/g, "").trim());
}

// The token comes after the #, which browsers never send, and is taken out of the address at once.
function takeTokenFromAddress() {
  if (!location.hash.startsWith("#token=")) return;
  keepToken(decodeURIComponent(location.hash));
  history.replaceState(null, "", location.pathname);
}

function onSubmit(form, action) {
  form.onsubmit = event => {
    event.preventDefault();
    action();
  };
}

// Classes.

let knownClasses = [];

function offerClasses(names) {
  knownClasses = names;
  $("classes").replaceChildren(...names.slice(0, MOST_OFFERED).map(value => element("option", { value })));
}

// Each of `classes` is a name with its probability, if it has one. Without `pick`, they cannot be clicked.
function showClasses(classes, { pick, marked, numbered }) {
  const focused = $("answers").querySelector(":focus bdi")?.textContent;
  $("answers").replaceChildren(...classes.map(([name, share], at) => {
    const parts = [
      numbered && at < 9 ? element("kbd", {}, at + 1) : "",
      element("bdi", {}, name),
      element("b", {}, share === undefined ? "" : percent(share)),
    ];
    const item = pick ? button(() => pick(name), ...parts) : element("div", {}, ...parts);
    item.style.setProperty("--share", `${100 * (share ?? 0)}%`);
    item.classList.toggle("marked", !!marked?.includes(name));
    if (marked && pick) item.ariaPressed = marked.includes(name);
    return element("li", {}, item);
  }));
  $("answers").children[classes.findIndex(([name]) => name === focused)]?.firstChild.focus();
}

function toggled(names, name) {
  return names.includes(name) ? names.filter(other => other !== name) : [...names, name];
}

// A form that takes any class's name. A new name must be confirmed, since most are typing mistakes.
function classForm(form, placeholder, verb, pick) {
  const input = element("input", { placeholder, ariaLabel: placeholder, required: true, autocomplete: "off" });
  const question = element("p", { className: "question", role: "status" });
  input.setAttribute("list", "classes");
  input.oninput = () => question.replaceChildren();
  form.append(element("div", { className: "line" }, input, element("button", {}, verb)), question);

  function choose(name) {
    input.value = "";
    question.replaceChildren();
    pick(name);
  }

  onSubmit(form, () => {
    const name = input.value.trim(), meant = closestClass(name);
    if (!name) return;
    if (knownClasses.includes(name) || !knownClasses.length) return choose(name);
    question.replaceChildren(
      meant ? `Did you mean ${quoted(meant)}?` : `There is no class ${quoted(name)} yet.`,
      meant ? button(() => choose(meant), "Yes") : "",
      button(() => choose(name), `Add ${quoted(name)} as a new class`),
    );
    question.querySelector("button").focus();
  });
  return input;
}

// The class that differs only in case and punctuation, or else by an edit or two, or that has it as a prefix.
function closestClass(typed) {
  const bare = name => name.normalize("NFKD").toLowerCase().replace(/[^\p{L}\p{N}]/gu, "").slice(0, 100);
  const wanted = bare(typed), mostEdits = Math.min(2, Math.floor(wanted.length / 4));
  let closest, fewest = mostEdits + 1;
  for (const name of wanted ? knownClasses : []) {
    const edits = editDistance(wanted, bare(name));
    if (edits < fewest) [closest, fewest] = [name, edits];
  }
  return closest ?? knownClasses.find(name => wanted.length > 2 && bare(name).startsWith(wanted));
}

function editDistance(a, b) {
  let above = Array.from({ length: b.length + 1 }, (_, j) => j);
  for (let i = 0; i < a.length; i++) {
    const row = [i + 1];
    for (let j = 0; j < b.length; j++) row.push(Math.min(row[j] + 1, above[j + 1] + 1, above[j] + (a[i] !== b[j])));
    above = row;
  }
  return above[b.length];
}

function showEvidence(view) {
  $("why").innerHTML = view?.evidence ?? "";
  $("evidence").hidden = !view?.evidence;
}

document.body.append(element("datalist", { id: "classes" }));
onSubmit($("sign-in"), () => {
  keepToken($("token").value);
  $("sign-in").reset();
  say("why-sign-in", "Checking…");
});
onhashchange = takeTokenFromAddress;
takeTokenFromAddress();

