"use strict";

const KEY_STEP_S = 5;
const SLACK_S = 0.002; // times are rounded to milliseconds, here and by the browser

function clock(seconds) {
  const tenths = Math.round(10 * seconds);
  const minutes = Math.floor(tenths / 600);
  const rest = ((tenths % 600) / 10).toFixed(1).padStart(4, "0");
  return minutes < 60 ? `${minutes}:${rest}` : `${Math.floor(minutes / 60)}:${String(minutes % 60).padStart(2, "0")}:${rest}`;
}

function runTimeline(section) {
  const find = (selector) => section.querySelector(selector);
  const [video, slider, warning] = ["video", ".whole", ".unplayable"].map(find);
  const duration = Number(section.dataset.duration);
  const rows = [...section.querySelectorAll("[data-start]")];
  const starts = rows.map((row) => Number(row.dataset.start));
  let [now, current] = [0, 0];
  // A file's own timestamps need not start at 0. A browser that goes by them takes the video to be that much longer.
  const stamped = Number(section.dataset.origin);
  const origin = () => (video.duration > duration + stamped / 2 ? stamped : 0);

  function show(time) {
    now = Math.min(Math.max(time, 0), duration);
    rows[current].removeAttribute("aria-current");
    current = starts.findLastIndex((start) => start <= now + SLACK_S);
    rows[current].setAttribute("aria-current", "true");
    const label = rows[current].cells[2];
    find(".time").textContent = clock(now);
    find(".label").replaceChildren(...label.cloneNode(true).childNodes);
    find(".lanes").style.setProperty("--played", now / duration);
    slider.setAttribute("aria-valuenow", now.toFixed(1));
    slider.setAttribute("aria-valuetext", `${clock(now)}, ${label.textContent}`);
  }

  function seek(time) {
    show(time);
    if (video.readyState) video.currentTime = origin() + now + SLACK_S / 2;
  }

  function setPlayable(playable) {
    [video.hidden, warning.hidden] = [!playable, playable];
    if (playable && now) seek(now);
  }

  for (const track of section.querySelectorAll(".track")) {
    track.addEventListener("click", (event) => {
      const box = track.getBoundingClientRect();
      seek((duration * (event.clientX - box.left)) / box.width);
    });
  }
  rows.forEach((row, number) => row.querySelector("button").addEventListener("click", () => seek(starts[number])));
  slider.addEventListener("keydown", (event) => {
    const time = {
      ArrowLeft: now - KEY_STEP_S,
      ArrowRight: now + KEY_STEP_S,
      PageUp: starts[Math.max(current - 1, 0)],
      PageDown: starts[current + 1] ?? duration,
      Home: 0,
      End: duration,
    }[event.key];
    if (time === undefined || event.altKey || event.metaKey) return;
    event.preventDefault();
    seek(time);
  });
  video.addEventListener("timeupdate", () => video.readyState && show(video.currentTime - origin()));
  // A file whose sound alone is understood loads without an error.
  video.addEventListener("loadedmetadata", () => setPlayable(video.videoWidth > 0));
  video.addEventListener("error", () => setPlayable(false));
  find("input").addEventListener("change", ({ target }) => {
    if (target.files.length) video.src = URL.createObjectURL(target.files[0]);
  });

  // Loading starts only now, so that no error is missed, and only near the screen, since players are few.
  new IntersectionObserver((entries, observer) => {
    if (!entries.some((entry) => entry.isIntersecting)) return;
    observer.disconnect();
    for (const source of video.children) source.src = source.dataset.address;
    video.lastElementChild.addEventListener("error", ({ target }) => target.src && setPlayable(false));
    video.preload = "metadata";
    video.load();
  }).observe(section);
  show(0);
}

document.querySelectorAll("[data-duration]").forEach(runTimeline);
