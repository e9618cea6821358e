// Every page works without this. It adds live updates, countdowns and the reader's own time.
const title = document.title;
const live = document.getElementById("live");
const REFRESH_TICKS = 10;
const STEADY_MILLISECONDS = 600;

function localise(root) {
  for (const time of root.querySelectorAll("time")) {
    const date = new Date(time.dateTime);
    if (Number.isNaN(date.getTime())) continue;
    const today = date.toDateString() === new Date().toDateString();
    const clock = date.toLocaleTimeString([], { timeStyle: "short" });
    const day = today ? "today" : date.toLocaleDateString([], { dateStyle: "medium" });
    time.textContent = `${day}, ${clock}`;
  }
}

function countDown() {
  for (const timer of document.querySelectorAll("[data-seconds]")) {
    timer.ends ??= Date.now() + timer.dataset.seconds * 1000;
    const left = Math.max(Math.round((timer.ends - Date.now()) / 1000), 0);
    timer.textContent = left < 60 ? `${left} s` : `${Math.floor(left / 60)} min ${left % 60} s`;
  }
}

// A click meant for one call must not land on another that has just taken its place.
function steady(buttons) {
  for (const button of buttons) button.ariaDisabled = "true";
  setTimeout(() => buttons.forEach((button) => (button.ariaDisabled = null)), STEADY_MILLISECONDS);
}
document.addEventListener("click", (event) => {
  if (event.detail > 0 && event.target.closest("[aria-disabled=true]")) event.preventDefault();
});

const liveButtons = () => [...(live?.querySelectorAll("button") ?? [])];
const place = (button) => button.getBoundingClientRect().top;
const version = (part) => part.dataset.version ?? part.textContent;

// Parts that have not changed stay in place, with their focus and any half-typed reason.
async function refresh() {
  const response = await fetch(live.dataset.from);
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  localise(page);
  const places = new Map(liveButtons().map((button) => [button, place(button)]));
  const parts = [...page.getElementById("live").children].map((fresh) => {
    const shown = document.getElementById(fresh.id);
    return shown && version(shown) === version(fresh) ? shown : fresh;
  });
  for (const part of [...live.children]) if (!parts.includes(part)) part.remove();
  parts.forEach((part, index) => {
    if (live.children[index] !== part) live.insertBefore(part, live.children[index] ?? null);
  });
  steady(liveButtons().filter((button) => places.get(button) !== place(button)));
  countDown();
}

let known = {};
let ticks = 0;
let failures = 0;
let asking = false;

function showHeld(held) {
  const count = document.getElementById("held");
  count.textContent = held;
  count.hidden = !held;
  document.title = held ? `(${held}) ${title}` : title;
  if (held > known.held) {
    document.getElementById("did")?.remove();
    document.getElementById("news").textContent = `A new call is held. ${held} in the inbox.`;
  }
}

async function tick() {
  countDown();
  if (asking) return;
  asking = true;
  try {
    const response = await fetch(`${document.body.dataset.root}/pulse`);
    if (!response.ok) throw new Error(response.statusText);
    const pulse = await response.json();
    showHeld(pulse.held);
    const due = ++ticks % REFRESH_TICKS === 0 && !document.hidden;
    if (live && (pulse.stamp !== known.stamp || due)) await refresh();
    known = pulse;
    failures = 0;
  } catch {
    failures += 1;
  }
  document.getElementById("offline").hidden = failures < 3;
  asking = false;
}

localise(document);
steady(liveButtons());
if (document.getElementById("did")) {
  document.getElementById("did").focus();
  history.replaceState(null, "", location.pathname);
}
const further = document.querySelector("a[data-follow]");
if (further) location.replace(further.href);
new Worker(new URL("tick.js", import.meta.url)).onmessage = tick;
tick();
