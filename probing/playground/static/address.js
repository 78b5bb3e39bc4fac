// The page's state, which is all in its address: /?moves=f5d6&flips=d5

/** An empty value is left out of the address, and means the default. */
export const START = Object.freeze({
  moves: "",
  flips: [],
  later: "", // the moves that "Next" steps through
  step: "",
  rules: "", // the rule set of a mixture that the boards are under
  you: "", // the side that the user plays
  layer: "",
  explain: "", // the move whose saliency is shown
  head_layer: "",
  head: "",
});

export function readAddress() {
  const query = new URLSearchParams(location.search);
  const state = Object.fromEntries(Object.keys(START).map((key) => [key, query.get(key) ?? ""]));
  // As in a transcript, the squares may have commas or spaces between them, or nothing.
  state.flips = query.getAll("flips").join(",").match(/[^\s,]{1,2}/g) ?? [];
  if (!/^([a-h][1-8])*$/.test(state.later)) state.later = "";
  if (!["black", "white"].includes(state.you)) state.you = "";
  return state;
}

export function writeAddress(state, isNewEntry) {
  const pairs = Object.entries(state).filter(([, value]) => value.length);
  const query = new URLSearchParams(pairs).toString().replaceAll("%2C", ",");
  const search = query && `?${query}`;
  if (search === location.search) return;
  if (isNewEntry) history.pushState(null, "", location.pathname + search);
  else history.replaceState(null, "", location.pathname + search);
}

/** The keys that every request has. */
export function questionAbout(state) {
  return { moves: state.moves, step: stepOf(state), rules: state.rules || null };
}

/** The state's checkpoint. Text that is no number is sent as it is, to be refused. */
function stepOf(state) {
  if (!state.step) return null;
  return /^\d+$/.test(state.step) ? Number(state.step) : state.step;
}
