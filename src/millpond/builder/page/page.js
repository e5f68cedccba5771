// Shows what the server says. The only state here is the page's address and the training being watched.
const api = `/${document.querySelector("meta[name=secret]").content}`;
const byId = (id) => document.getElementById(id);
const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
const POLL = 150, QUIET_BEFORE_MEASURING = 300;

let query = new URLSearchParams(location.search);
let changes = 0, redrawing = null, valid = false;
let running = null, result = null;

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

async function ask(path, options) {
  const response = await fetch(api + path, options).catch(() => null);
  if (!response) throw new Error("The builder does not answer. Start it again, then reload this page.");
  if (response.status === 404) throw new Error("The builder has restarted, or has forgotten this. Reload the page.");
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

function complain(text = "") {
  Object.assign(byId("problem"), { textContent: text, hidden: !text });
}

// Controls are updated in place, so that the focus and the caret stay where they are.
const KINDS = {
  choice: {
    make: () => element("select"),
    read: (input) => input.value,
    fill: (input, { options }) => input.replaceChildren(...options.map(([value, text]) => new Option(text, value))),
    show: (input, value) => (input.value = value),
  },
  number: {
    make: () => element("input", { type: "number" }),
    read: (input) => (input.validity.badInput ? "?" : input.value),
    show: (input, value) => input.value === value || input.validity.badInput || (input.value = value),
  },
  flag: {
    make: () => element("input", { type: "checkbox" }),
    read: (input) => String(input.checked),
    show: (input, value) => (input.checked = value === "true"),
  },
  several: {
    make: () => element("div", { role: "group" }),
    read: (group) => [...group.querySelectorAll(":checked")].map((box) => box.value).join(),
    fill: (group, { options }) => group.replaceChildren(
      ...options.map(([value, text]) => element("label", {}, element("input", { type: "checkbox", value }), text)),
    ),
    show: (group, value) => group.querySelectorAll("input").forEach((box) => {
      box.checked = value.split(",").includes(box.value);
    }),
  },
  file: { make: () => element("input", { type: "file" }), read: upload },
};

async function upload(input) {
  const [file] = input.files;
  if (!file) return query.get("file") ?? "";
  byId("status").textContent = "Reading the file";
  try {
    return await ask(`/upload?${new URLSearchParams({ name: file.name })}`, { method: "POST", body: file });
  } finally {
    byId("status").textContent = input.value = ""; // The same file may be chosen again once it is mended.
  }
}

function makeControl({ name, kind, resets }) {
  const input = Object.assign(KINDS[kind].make(), { id: `set-${name}` });
  input.setAttribute("aria-labelledby", `label-${name}`);
  input.setAttribute("aria-describedby", `hint-${name}`);
  input.addEventListener(kind === "number" ? "input" : "change", async () => {
    try {
      const value = await KINDS[kind].read(input);
      change({ [name]: value }, value === query.get(name) ? [] : resets); // The same file keeps its settings.
    } catch (error) {
      complain(error.message);
    }
  });
  const label = element("label", { id: `label-${name}`, htmlFor: input.id });
  const hint = element("small", { id: `hint-${name}` });
  return element("div", { id: `row-${name}`, className: `control ${kind}` }, label, input, hint);
}

function showControl(control) {
  const row = byId(`row-${control.name}`) ?? makeControl(control);
  const [label, input, hint] = row.children, kind = KINDS[control.kind], options = JSON.stringify(control.options);
  label.textContent = control.label;
  row.classList.toggle("changed", control.value !== control.default);
  row.title = hint.textContent = control.error || control.hint;
  input.ariaInvalid = Boolean(control.error);
  Object.assign(input, control.attributes);
  if (row.options !== options) kind.fill?.(input, control);
  row.options = options;
  kind.show?.(input, control.value);
  return row;
}

function arrange(parent, children) {
  for (const child of [...parent.children]) if (!children.includes(child)) child.remove();
  children.forEach((child, place) => {
    if (parent.children[place] !== child) parent.insertBefore(child, parent.children[place] ?? null);
  });
}

function show(view) {
  query = new URLSearchParams(view.query);
  history.replaceState(null, "", query.size ? `?${query}` : "/");
  const groups = [...new Set(view.controls.map((control) => control.group))].map((name) => {
    const group = byId(`group-${name}`) ?? element("fieldset", { id: `group-${name}` }, element("legend", {}, name));
    arrange(group, [group.firstChild, ...view.controls.filter((control) => control.group === name).map(showControl)]);
    return group;
  });
  arrange(byId("controls"), groups);
  for (const [id, markup] of Object.entries(view.panels ?? {})) {
    const panel = byId(id);
    if (panel.markup !== markup) panel.innerHTML = panel.markup = markup;
  }
  valid = !view.problem;
  complain(view.problem);
  document.body.classList.toggle("invalid", !valid);
  showButtons();
}

function showButtons() {
  Object.assign(byId("train"), { textContent: running ? "Cancel" : "Train", disabled: !running && !valid });
  byId("progress").hidden = !running;
  byId("stale").hidden = result?.query === String(query);
}

function change(values, resets = []) {
  for (const name of resets) query.delete(name);
  for (const [name, value] of Object.entries(values)) query.set(name, value);
  changes += 1;
  byId("result").open = false; // Makes room for the panels.
  byId("panels").ariaBusy = true;
  redrawing ??= redraw().catch((error) => complain(error.message)).finally(() => {
    redrawing = null;
    byId("panels").ariaBusy = false;
  });
}

// One request at a time: changes that come meanwhile are sent together.
async function redraw() {
  let asked, view;
  while (asked !== changes) {
    asked = changes;
    view = await ask(`/view?${query}`);
  }
  show(view);
  if (view.awaitsData) measure(asked).catch((error) => complain(error.message));
}

async function measure(asked) {
  let view = null;
  while (view === null) { // A change in another tab cancels it too.
    await pause(QUIET_BEFORE_MEASURING);
    view = asked === changes && (await ask(`/measure?${query}`));
  }
  if (view && asked === changes) show(view);
}

async function train() {
  await redrawing;
  const settings = String(query), path = `/train/${await ask(`/train?${settings}`, { method: "POST" })}`;
  running = path;
  showButtons();
  let status;
  do {
    await pause(POLL);
    status = await ask(path);
    if (byId("status").textContent !== status.text) byId("status").textContent = status.text;
    if (status.share) byId("progress").value = status.share;
    else byId("progress").removeAttribute("value");
  } while (status.state === "running" && running === path);
  if (status.state === "failed") throw new Error(status.text);
  if (status.state === "done") showResult(path, { ...status, query: settings });
}

function showResult(path, found) {
  result = found;
  const pictures = { forecast: "The forecast against the truth", search: "The history of the search" };
  byId("figures").replaceChildren(
    ...found.figures.map((name) => element("img", { src: `${api}${path}/${name}.png`, alt: pictures[name] })),
  );
  byId("verdict").textContent = found.verdict;
  byId("summary").textContent = found.summary;
  byId("download").href = `${api}${path}/model.esn`;
  Object.assign(byId("result"), { hidden: false, open: true });
  byId("result").scrollIntoView();
}

byId("train").addEventListener("click", async ({ detail: clicks }) => {
  if (clicks > 1) return; // A double click would start and at once cancel.
  if (running) return ask(running, { method: "DELETE" }).catch((error) => complain(error.message));
  complain();
  await train().catch((error) => {
    byId("status").textContent = "Not trained.";
    complain(error.message);
  });
  running = null;
  showButtons();
});
byId("reset").addEventListener("click", () => change({}, [...query.keys()]));
byId("adopt").addEventListener("click", () => {
  change({ ...Object.fromEntries(new URLSearchParams(result.query)), ...result.chosen }, [...query.keys()]);
});
byId("copy").addEventListener("click", async () => {
  await navigator.clipboard.writeText(byId("code").textContent);
  byId("status").textContent = "Copied the code.";
});
byId("controls").addEventListener("submit", (event) => event.preventDefault());
change({});
