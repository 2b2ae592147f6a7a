// The map and its controls. `ask(question, window)` gets what WebMap.answer gives; only a `live` map can get windows.

// OpenStreetMap's servers refuse a page that is opened from a disk, since it has no address to give them.
const BASE_MAP = location.protocol.startsWith("http")
  ? ["https://tile.openstreetmap.org/{z}/{x}/{y}.png", '© <a href="https://www.openstreetmap.org/copyright">OpenStreetMap</a> contributors']
  : ["https://server.arcgisonline.com/ArcGIS/rest/services/World_Street_Map/MapServer/tile/{z}/{y}/{x}", "Base map: Esri and its suppliers"];

async function showMap(home, ask, live) {
  const outline = await ask("outline"), grid = new Grid(outline.grid), { layers, doubts, looks } = outline;
  const relief = await Patch.from(await ask("relief"));
  const landmarks = await readLandmarks(outline.landmarks, grid), trust = doubts.length ? layers.at(-1) : null;
  const whole = (layer) => (layer.whole ??= ask(layers.indexOf(layer)).then(Patch.from));
  const part = (layer, window) => ask(layers.indexOf(layer), window).then(Patch.from);
  const metres = (patch) => `${(+(patch.step * grid.metres).toPrecision(3)).toLocaleString("en")} m`;
  for (const layer of layers) layer.patches = [];
  let shown = layers[0], moves = 0, questions = 0;

  const view = element("div", { className: "fb-view", role: "application", "aria-label": "Map. Arrow keys move it, + and − zoom, and Enter asks about its centre." });
  const search = element("input", { type: "search", placeholder: landmarks.some((each) => each.name) ? "Latitude, longitude; or a name" : "Latitude, longitude", "aria-label": "Find a place" });
  const chooser = element("select", { "aria-label": "Layer" });
  const opacity = element("input", { type: "range", min: 0, max: 1, step: 0.05, value: 1 });
  const [bar, legend, switches, small] = ["bar", "legend", "switches", "small"].map((name) => element("div", { className: `fb-${name}` }));
  const [message, spoken] = ["message", "spoken"].map((name) => element("div", { className: `fb-${name}`, role: "status" }));
  const say = (...words) => message.replaceChildren(...words);
  const guarded = (work) => async (...given) => { try { await work(...given); } catch (error) { say(error.message); } };
  const button = (text, work) => element("button", { type: "button", onclick: guarded(work) }, text);
  home.replaceChildren(element("div", { className: "fb-map" }, bar, message, view, legend, switches, small, spoken));

  const finest = Math.ceil(Math.log2((64 * grid.width) / TILE / (grid.box[1][0] - grid.box[0][0])));
  const map = L.map(view, { preferCanvas: true, zoomSnap: 0.1, wheelPxPerZoomLevel: 90, minZoom: 2, maxZoom: Math.max(finest, 17), fadeAnimation: false });
  const mapped = L.latLngBounds(relief.corners().map((place) => grid.latLng(place)));
  const showAll = () => map.fitBounds(mapped, { animate: false, padding: [4, 4] });
  map.attributionControl.setPrefix("Leaflet");
  L.control.scale({ imperial: false }).addTo(map);
  showAll();
  let fitted = view.clientWidth > 0; // a notebook may show it before it has a size
  const resizing = new ResizeObserver(() => {
    map.invalidateSize();
    if (!fitted && (fitted = view.clientWidth > 0)) showAll();
  });
  resizing.observe(view);

  const colours = legendLayer(grid, () => shown.patches).addTo(map);
  const [land, shadows] = reliefLayers(grid, relief);
  const hatches = doubtLayer(grid, () => trust.patches, doubts);
  const base = L.tileLayer(BASE_MAP[0], { attribution: BASE_MAP[1], zIndex: 1, maxNativeZoom: 19, maxZoom: 30, referrerPolicy: "origin" });
  base.on("tileerror", () => say("The base map could not be loaded. It needs the internet."));
  land.addTo(map);

  function addSwitch(text, layer, on, changed = () => {}) {
    const box = element("input", { type: "checkbox", checked: on });
    box.onchange = () => { box.checked ? layer.addTo(map) : layer.remove(); changed(box.checked); describe(); };
    switches.append(element("label", {}, box, text));
    return on ? layer.addTo(map) : layer;
  }

  /** Write the legend of what is drawn, and say where that is coarser than the study. */
  function describe() {
    if (!shown.patches.length) return; // it is on its way, and is described when it comes
    const [patch] = shown.patches, { entries, unit, worst } = patch.legend;
    const item = (label, style) => {
      const swatch = element("i");
      Object.assign(swatch.style, style);
      return element("span", {}, swatch, label);
    };
    const hatch = ({ hatch: [label, colour, pattern] }) => item(label, {
      borderColor: colour,
      background: `repeating-linear-gradient(${pattern.includes("/") ? -45 : 45}deg, ${colour} 0 1.5px, #fff 1.5px 5px)`,
    });
    const line = ([kind, [colour, , dashes]]) => item(kind, kind === "site"
      ? { background: colour, borderRadius: "50%", width: "11px", height: "11px", borderColor: "#000" }
      : { border: 0, borderTop: `2.5px ${dashes.length ? "dashed" : "solid"} ${colour}`, height: 0 });
    legend.replaceChildren(
      element("b", {}, unit ? `${shown.title} (${unit})` : shown.title),
      ...entries.map(([, colour, label]) => item(label, { background: colour ?? "#ebebeb" })),
      ...(map.hasLayer(hatches) ? doubts.map(hatch) : []),
      ...(map.hasLayer(lines) ? Object.entries(looks).filter(([kind]) => landmarks.some((each) => each.kind === kind)).map(line) : []),
    );
    const coarse = `This shows squares of ${metres(patch)}, each as ${worst ? "the worst" : "one"} of its ${+grid.metres.toPrecision(3)} m cells. `
      + (live ? "Zoom in for the cells themselves. " : "The GeoTIFF has every cell. ");
    const fewer = outline.landmarks?.leftOut ? `${outline.landmarks.leftOut.toLocaleString("en")} lesser landmarks are left out. ` : "";
    small.replaceChildren(element("b", {}, patch.step > 1 ? coarse : ""), fewer, outline.credit);
  }

  /** Draw the shown layer and the doubts: whole, and then more finely within the view, if that can be had. */
  async function redraw(anew) {
    const move = ++moves, window = grid.window(map.getBounds().pad(0.2));
    for (const [layer, drawn] of [[shown, colours], [trust, hatches]].filter(([layer]) => layer)) {
      const coarse = await whole(layer), closer = live && coarse.step > 1 && 2 * window[2] * window[3] < grid.width * grid.height;
      const patches = closer && window[2] && window[3] ? [await part(layer, window), coarse] : [coarse];
      if (move !== moves) return;
      const same = patches[0] === layer.patches[0];
      layer.patches = patches;
      if (anew || !same) drawn.redraw();
    }
    describe();
  }

  /** Say what each layer that is asked, and the shown one, holds at a place. */
  async function tell(place, name = "", at = grid.latLng(place)) {
    const question = ++questions, rows = [];
    for (const layer of place ? layers.filter((each) => each.asked || each === shown) : []) {
      const patch = await (live ? part(layer, [...place.map(Math.floor), 1, 1]) : whole(layer));
      const value = patch.value(patch.codes[patch.index(...place)]), entry = patch.entry(value), { worded, unit, blank, worst } = patch.legend;
      const number = value.toLocaleString("en", { maximumFractionDigits: Math.max(patch.digits, 0) }).replace("-", "−");
      const words = isNaN(value) ? blank : entry && (worded || (!entry[1] && entry[0] === 0)) ? entry[2] : `${number} ${unit}`;
      const square = patch.step > 1 && !isNaN(value) ? ` (${worst ? "the worst" : "one cell"} in a square of ${metres(patch)})` : "";
      rows.push({ value, cells: [element("th", { scope: "row" }, layer.title), element("td", {}, words, element("small", {}, square))] });
    }
    if (question !== questions) return;
    const told = rows.some(({ value }) => !isNaN(value))
      ? element("table", {}, ...rows.map(({ cells }) => element("tr", {}, ...cells)))
      : element("div", {}, "This is outside the mapped area. The map says nothing of it.");
    const content = element("div", { className: "fb-answer" }, element("b", { dir: "auto" }, name), element("div", {}, degreesText(at)), told);
    const wide = Math.min(380, view.clientWidth - 95);
    L.popup({ maxWidth: wide, minWidth: wide, autoPanPaddingTopLeft: [50, 8] }).setLatLng(at).setContent(content).openOn(map);
    spoken.textContent = content.innerText;
  }

  async function goTo(place, name) {
    say();
    map.setView(grid.latLng(place), Math.max(map.getZoom(), Math.min(finest - 3, 16)), { animate: false });
    await tell(place, name);
  }

  async function visit({ kind, name, places, bounds }) {
    if (kind === "site") return goTo(places[0], name);
    map.closePopup().fitBounds(bounds, { animate: false, maxZoom: Math.min(finest - 2, 17), padding: [20, 20] });
    say(`${name} (${kind}). Choose a place on it to ask about.`);
  }

  async function find() {
    const pair = coordinatesIn(search.value), place = pair && placeOf(pair, grid), found = landmarksNamed(landmarks, search.value);
    const centre = mapped.getCenter(), example = `${centre.lat.toFixed(4)}, ${centre.wrap().lng.toFixed(4)}`;
    map.closePopup();
    if (place) await goTo(place);
    else if (pair) say(`That is outside the mapped area. Give the latitude and then the longitude, as in ${example}.`);
    else if (found.length === 1) await visit(found[0]);
    else if (found.length) say(`${found.length} places match: `, ...found.slice(0, 8).map((each) => button(`${each.name} (${each.kind})`, () => visit(each))));
    else say(`Nothing on this map has that name. Give a latitude and longitude, as in ${example}.`);
  }

  async function locate() {
    const { coords } = await new Promise((found, failed) => navigator.geolocation.getCurrentPosition(
      found, () => failed(new Error("The browser did not say where you are.")), { enableHighAccuracy: true, timeout: 20000 }));
    const place = grid.place({ lat: coords.latitude, lng: coords.longitude });
    place ? await goTo(place, `You, to within ${Math.ceil(coords.accuracy)} m`) : say("You are outside the mapped area.");
  }

  for (const group of new Set(layers.map((layer) => layer.group))) {
    const options = layers.flatMap((layer, value) => (layer.group === group ? [element("option", { value }, layer.title)] : []));
    chooser.append(...(group ? [element("optgroup", { label: group }, ...options)] : options));
  }
  chooser.onchange = guarded(async () => { shown = layers[chooser.value]; say(); map.closePopup(); await redraw(true); });
  opacity.oninput = () => colours.setOpacity(+opacity.value);
  search.onkeydown = guarded((event) => event.key === "Enter" && find());
  bar.append(element("span", {}, search, button("Find", find)), chooser, button("Where am I?", locate), button("Whole area", showAll));

  const sites = landmarks.filter((each) => each.kind === "site"), lines = landmarkLayer(map, landmarks, looks);
  const askAt = guarded((at) => {
    const gap = ({ points }) => map.latLngToContainerPoint(points[0]).distanceTo(map.latLngToContainerPoint(at));
    const [site] = map.hasLayer(lines) ? sites.filter((each) => gap(each) < 8).sort((a, b) => gap(a) - gap(b)) : [];
    return site ? tell(site.places[0], site.name) : tell(grid.place(at), "", at);
  });
  map.on("click", (event) => askAt(event.latlng));
  map.on("keydown", ({ originalEvent: event }) => event.key === "Enter" && event.target === view && askAt(map.getCenter()));
  map.on("moveend", guarded(() => live && redraw(false)));

  await redraw(true);
  switches.append(element("label", {}, "Opacity", opacity));
  if (trust) addSwitch("Doubtful land", hatches, true);
  if (landmarks.length) addSwitch("Landmarks", lines, true);
  if (outline.shaded) addSwitch("Relief", shadows, true);
  addSwitch("Online base map", base, false, (on) => {
    on ? land.remove() : land.addTo(map);
    if (+opacity.value === (on ? 1 : 0.55)) colours.setOpacity((opacity.value = on ? 0.55 : 1));
    say();
  });
  describe();
  return () => { resizing.disconnect(); map.remove(); };
}
