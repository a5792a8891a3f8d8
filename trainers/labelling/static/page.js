// Names are only ever put in as text nodes and attributes, so they stay text.
const get = (id) => document.getElementById(id);
const KEYS = "1234567890";
// What this tab has changed, so that Undo never takes back another tab's work.
const history = [];
// A class keeps its key, whatever becomes of the photo that first had it.
const order = new Map();
// After a move, the cards that are left. New ones could be confirmed before anyone had seen them.
let checked;
let state, current, page = 0, isBusy = false;

function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

const picture = (photo, alt = "") => make("img", { src: `photos/${photo}/small`, alt, title: alt });
const boxes = (isTicked) => [...get("cards").querySelectorAll("input")].filter((box) => box.checked === isTicked);

async function ask(path, sent) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(sent) };
  const response = await fetch(path, sent ? post : {}).catch(() => null);
  if (response?.ok) return response.json();
  if (response?.status === 409) throw new Error((await response.json()).refused);
  throw new Error("The command has stopped, so this was not saved. Your earlier labels are. Run it again, and open the address that it prints.");
}

// One thing at a time, so that a key never labels a photo that has not been shown.
async function act(work = async () => {}) {
  if (isBusy) return;
  document.body.ariaBusy = isBusy = true;
  try {
    get("notice").textContent = "";
    await work();
    await refresh();
  } catch (error) {
    get("notice").textContent = error.message;
  }
  document.body.ariaBusy = isBusy = false;
}

async function save(changes, asked = false) {
  const made = await ask("labels", { changes, asked });
  if (made.length < changes.length) {
    get("notice").textContent = "Some of those photos were labelled elsewhere meanwhile, and were left as they are.";
  }
  return made;
}

const change = (changes, asked, left) => act(async () => {
  const made = await save(changes, asked);
  checked = left?.length ? left : undefined;
  if (made.length) history.push({ made, question: asked && current });
  if (asked || made.some((each) => each.photo === current?.photo)) current = undefined;
  if (asked) get("name").value = "";
});

const answer = (label) => current && change([{ photo: current.photo, label, was: "" }], true);

function relabel(isTicked, label) {
  const was = get("labelled").checked ? get("shown").value : "";
  const photos = boxes(isTicked).map((box) => Number(box.value));
  const left = was ? undefined : state.cards.filter((each) => !photos.includes(each.photo));
  change(photos.map((photo) => ({ photo, label, was })), false, left);
}

function offer(select, text) {
  const chosen = select.value;
  select.replaceChildren(...state.classes.map((each) => new Option(text(each), each.name, false, each.name === chosen)));
}

async function showQuestion() {
  current ??= state.questions[0];
  const image = get("current").querySelector("img");
  get("current").hidden = !current;
  get("question").textContent = current ? "What is this?" : "No photo is left to ask about.";
  if (current) {
    image.src = `photos/${current.photo}/large`;
    await image.decode().catch(() => {});
    get("current").querySelector("figcaption").textContent = current.name;
  }
  const upcoming = state.questions.filter((each) => each.photo !== current?.photo).slice(0, 5);
  get("upcoming").replaceChildren(...upcoming.map((each) => picture(each.photo, each.name)));
  // A focused button keeps its place, for those who label with Tab and Enter.
  const focused = [...get("classes").children].indexOf(document.activeElement);
  get("classes").replaceChildren(...state.classes.map(({ name }) => {
    const value = KEYS[order.get(name)] ?? "";
    return make("button", { value, onclick: () => answer(name) }, value && make("kbd", {}, value), ` ${name}`);
  }));
  get("classes").children[focused]?.focus();
  get("names").replaceChildren(...state.classes.map(({ name }) => new Option(name)));
  get("verdict").replaceChildren(...state.verdict.map((line) => make("p", {}, line)));
}

function showCards() {
  const own = get("labelled").checked, shown = state.classes.find((each) => each.name === get("shown").value);
  const ticked = new Set(boxes(true).map((box) => Number(box.value)));
  get("cards").replaceChildren(...state.cards.map(({ photo, name, rival, reasons }) => make(
    "label", { className: "card" },
    picture(photo, name),
    reasons ? make("span", { className: "reasons" }, "like", ...reasons.map((each) => picture(each, "An example that counted for this guess"))) : "",
    make("input", { type: "checkbox", value: photo, checked: ticked.has(photo) }),
    rival ? ` or else ${rival}` : ` ${name}`,
  )));
  get("hint").textContent = own
    ? "The latest come first. Tick any that you want to change."
    : "The least sure come first, each with your examples that counted most. Tick the wrong ones.";
  get("confirm").textContent = `Confirm the unticked photos as ${shown?.name}`;
  get("confirm").hidden = own;
  get("unlabel").hidden = !own;
  get("earlier").disabled = !page;
  get("later").disabled = (page + 1) * state.page_size >= (own ? shown?.labelled : shown?.guessed);
}

async function refresh() {
  const shown = get("shown").value;
  const query = new URLSearchParams({ class: shown, page, ...(get("labelled").checked && { labelled: "" }) });
  state = await ask(`state?${query}`);
  if (!state.classes) {
    Object.assign(get("encoding").querySelector("progress"), { max: state.photos, value: state.encoded });
    get("count").textContent = `${state.encoded} of ${state.photos} photos`;
    await new Promise((resolve) => setTimeout(resolve, 500));
    return refresh();
  }
  for (const { name } of state.classes) if (!order.has(name)) order.set(name, order.size);
  state.classes.sort((first, second) => order.get(first.name) - order.get(second.name));
  offer(get("shown"), (each) => `${each.name}: ${each.labelled} labelled, ${each.guessed} guessed`);
  offer(get("target"), (each) => each.name);
  if (get("shown").value !== shown || (page && !state.cards.length)) {
    [page, checked] = [0];
    return refresh();
  }
  await showQuestion();
  state.cards = checked ?? state.cards;
  showCards();
  get("count").textContent = `${state.classes.reduce((sum, each) => sum + each.labelled, 0)} of ${state.photos} labelled`;
  get("commands").textContent = state.commands.join("\n");
  get("undo").disabled = !history.length;
  get("review").hidden = !state.classes.length;
  get("encoding").hidden = true;
  document.querySelector("main").hidden = false;
}

const turnTo = (number) => act(async () => ([page, checked] = [number]));

get("undo").onclick = () => history.length && act(async () => {
  const { made, question } = history.at(-1);
  await save(made.map(({ photo, label, was }) => ({ photo, label: was, was: label })));
  history.pop();
  checked = undefined;
  current = question || current;
});
get("skip").onclick = () => current && act(async () => {
  await ask(`skip/${current.photo}`, {});
  current = undefined;
});
get("naming").onsubmit = (event) => {
  event.preventDefault();
  get("name").blur();
  answer(get("name").value);
};
get("confirm").onclick = () => relabel(false, get("shown").value);
get("move").onclick = () => relabel(true, get("target").value);
get("unlabel").onclick = () => relabel(true, "");
get("earlier").onclick = () => turnTo(page - 1);
get("later").onclick = () => turnTo(page + 1);
// The cards must never be those of another class than the one that is chosen.
get("shown").onchange = get("labelled").onchange = async () => {
  get("cards").replaceChildren();
  while (isBusy) await new Promise((resolve) => setTimeout(resolve, 50));
  turnTo(0);
};

document.onkeydown = (event) => {
  if (event.target.matches("#name, select") || event.repeat || event.altKey || event.ctrlKey || event.metaKey) return;
  const button = { u: get("undo"), s: get("skip") }[event.key.toLowerCase()] ?? [...get("classes").children].find((each) => each.value === event.key);
  if (event.key.toLowerCase() === "n") get("name").focus();
  else if (button) button.click();
  else return;
  event.preventDefault();
};
act();
