// Browsers slow down a hidden tab's timers, but not a worker's.
setInterval(() => postMessage(null), 1000);
