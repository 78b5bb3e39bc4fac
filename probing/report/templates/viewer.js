// Steps through saved games, on the boards of board.js. viewer.html describes the data.

const DEFAULT_START = 20;

/** The side to play after a game's first `count` moves, or undefined if the data does not say. */
function sideToPlay(positions, count) {
  // Older results have no "to_play", but the next position names its mover.
  return positions[count - 1].to_play ?? positions[count]?.mover;
}

function describePosition(game, count, layer, top) {
  const { board, legal, mover, probed } = game.positions[count - 1];
  const sentences = [`Move ${count}: ${capitalised(mover)} played ${squareName(game.moves[count - 1])}.`];
  const toPlay = sideToPlay(game.positions, count);
  if (!legal.length) sentences.push(describeEnd(board));
  else if (toPlay) sentences.push(describeTurn(toPlay, mover));
  if (layer) {
    const misread = [...board].filter((symbol, square) => symbol !== probed[layer][square]).length;
    const size = board.replaceAll("#", "").length;
    sentences.push(`Layer ${layer} gets ${misread} of ${size} squares wrong.`);
  }
  if (legal.length) {
    sentences.push(`The model's top move, ${squareName(top)}, is ${legal.includes(top) ? "legal" : "illegal"}.`);
  }
  return sentences.join(" ");
}

/** How many pixels of a viewer's boards, from top to bottom, are on the screen. */
function heightInSight(viewer) {
  if (viewer.closest("details:not([open])")) return 0;
  const { top, bottom } = viewer.querySelector(".boards").getBoundingClientRect();
  return Math.max(0, Math.min(bottom, window.innerHeight) - Math.max(top, 0));
}

/** The viewer that the arrow keys move: the focused one if it is in sight, or else the most visible. */
function viewerForKeys(focused) {
  const inSight = [...document.querySelectorAll(".viewer")].filter((viewer) => heightInSight(viewer) > 0);
  inSight.sort((one, other) => heightInSight(other) - heightInSight(one));
  return inSight.find((viewer) => viewer.contains(focused)) ?? inSight[0];
}

/** Whether the focused element has its own use for the arrow keys, as a table that scrolls has. */
function takesArrowKeys(element) {
  if (element === document.body || element.closest(".viewer")) return false;
  return element.matches("input, select, textarea, .scroll") || element.scrollWidth > element.clientWidth;
}

function startViewer(root) {
  const find = (selector) => root.querySelector(selector);
  const games = JSON.parse(find("script[type='application/json']").textContent);
  const gameChoice = find("[name=game]");
  const layerChoice = find("[name=layer]");
  const slider = find("[name=move]");
  const previous = find("[name=previous]");
  const next = find("[name=next]");
  const memory = typeof pageMemory === "undefined" ? null : pageMemory;
  const name = root.parentElement.id;
  const trueBoard = new OthelloBoard(find("[data-show=true]"), "The true board");
  const probedBoard = layerChoice && new OthelloBoard(find("[data-show=probed]"), "The board that the probe reads");
  const movesBoard = new OthelloBoard(find("[data-show=moves]"), "The model's next-move probabilities");

  function draw() {
    const game = games[gameChoice.value];
    slider.max = game.positions.length;
    const count = Number(slider.value);
    const position = game.positions[count - 1];
    const { board, legal, probabilities } = position;
    const layer = layerChoice?.value;
    const top = position.top_move ?? probabilities.indexOf(Math.max(...probabilities));

    trueBoard.draw(board, marking([game.moves[count - 1]], "last", "the last move"));
    if (layer) probedBoard.draw(position.probed[layer], misreadOverlay(position.probed[layer], board));
    movesBoard.draw(board, moveOverlay(probabilities, legal, legal.length ? top : null));
    find(".status").textContent = describePosition(game, count, layer, top);
    const transcript = game.moves.slice(0, count).map(squareName).join("");
    find(".transcript code").textContent = transcript;
    find(".transcript a").search = `?moves=${transcript}`;
    memory?.set(name, { game: gameChoice.value, layer, count });
    // A disabled button would lose the keyboard's focus.
    previous.setAttribute("aria-disabled", count === 1);
    next.setAttribute("aria-disabled", count === game.positions.length);
  }

  function openGame(fallback) {
    const game = games[gameChoice.value];
    slider.max = game.positions.length;
    slider.value = game.start ?? fallback;
    draw();
  }

  function step(by) {
    slider.value = Number(slider.value) + by;
    draw();
  }

  function onKey(event) {
    const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!by || event.altKey || event.ctrlKey || event.metaKey || takesArrowKeys(event.target)) return;
    const isMoved = viewerForKeys(event.target) === root;
    // A slider keeps the focus when it is scrolled out of sight, and would move by itself.
    if (isMoved || root.contains(event.target)) event.preventDefault();
    if (isMoved) step(by);
  }

  gameChoice.addEventListener("change", () => openGame(slider.value));
  layerChoice?.addEventListener("change", draw);
  slider.addEventListener("input", draw);
  previous.addEventListener("click", () => step(-1));
  next.addEventListener("click", () => step(1));
  document.addEventListener("keydown", onKey);
  window.addEventListener("pageshow", draw);

  const place = memory?.get(name);
  if (place && games[place.game]) {
    gameChoice.value = place.game;
    if (place.layer in (games[place.game].positions[0].probed ?? {})) layerChoice.value = place.layer;
    slider.max = games[place.game].positions.length;
    slider.value = place.count;
    draw();
  } else {
    openGame(DEFAULT_START);
  }
}
