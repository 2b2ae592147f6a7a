// Landmarks, their names, and finding a place by its name or its coordinates.

const MOST_LABELS = 60;

/** An element. Text among its children stays text. */
function element(tag, properties = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) {
    name.startsWith("aria-") || name === "role" ? made.setAttribute(name, value) : (made[name] = value);
  }
  made.append(...children);
  return made;
}

function plain(text) {
  return text.normalize("NFKD").toLowerCase().replace(/[^\p{L}\p{N}]/gu, "");
}

async function readLandmarks(packed, grid) {
  const rows = packed ? await (await inflate(packed.bytes)).json() : [];
  return rows.map(([kind, name, numbers]) => {
    const places = Array.from({ length: numbers.length / 2 }, (_, i) => [numbers[2 * i] / 100, numbers[2 * i + 1] / 100]);
    const points = places.map((place) => grid.latLng(place));
    return { kind, name, key: plain(name), places, points, bounds: L.latLngBounds(points) };
  });
}

/** The landmarks, drawn; and the names of as many as fit, which are placed anew after each move. */
function landmarkLayer(map, landmarks, looks) {
  const group = L.layerGroup(), labels = L.layerGroup().addTo(group);
  for (const [kind, [color, width, dashes]] of Object.entries(looks)) {
    const own = landmarks.filter((each) => each.kind === kind).map((each) => each.points), interactive = false;
    if (kind === "site") {
      const look = { radius: 5, color: "#000", weight: 1.5, fillColor: color, fillOpacity: 1, interactive };
      for (const [point] of own) L.circleMarker(point, look).addTo(group);
    } else if (own.length) {
      const weight = 0.6 + 1.5 * width, dashArray = dashes.map((length) => length * weight).join(" ");
      L.polyline(own, { color: "#fff", weight: weight + 1.5, opacity: 0.6, interactive }).addTo(group);
      L.polyline(own, { color, weight, dashArray, lineCap: "butt", interactive }).addTo(group);
    }
  }
  const named = landmarks.filter((each) => each.name).sort((a, b) => (b.kind === "site") - (a.kind === "site"));
  const relabel = () => {
    const view = map.getBounds(), size = map.getSize(), taken = [], seen = new Set();
    labels.clearLayers();
    for (const { kind, name, points, bounds } of named) {
      if (taken.length >= MOST_LABELS) break;
      if (!view.intersects(bounds) || (kind !== "site" && seen.has(kind + name))) continue;
      const at = kind === "district" ? map.latLngToContainerPoint(bounds.getCenter()) : middleInView(map, points, size);
      const text = name.length > 40 ? `${name.slice(0, 39)}…` : name, half = 4 + 3.4 * text.replace(/[\u2e80-\uffff]/g, "ww").length;
      const box = at && L.bounds(at.subtract([half, 24]), at.add([half, 2]));
      if (!box || taken.some((other) => other.intersects(box))) continue;
      const html = element("span", { dir: "auto" }, text), icon = L.divIcon({ html, className: "fb-label", iconSize: [0, 0] });
      html.style.color = kind === "site" ? "#000" : looks[kind][0];
      L.marker(map.containerPointToLatLng(at), { icon, interactive: false, keyboard: false }).addTo(labels);
      taken.push(box);
      seen.add(kind + name);
    }
  };
  map.on("moveend", relabel);
  return group.on("add", relabel);
}

/** A site; or the middle of what shows of a line, if enough does. */
function middleInView(map, points, size) {
  const pixels = points.map((point) => map.latLngToContainerPoint(point)), view = L.bounds([20, 24], size.subtract([20, 20]));
  if (pixels.length === 1) return pixels[0];
  const pieces = pixels.slice(1).map((end, i) => L.LineUtil.clipSegment(pixels[i], end, view)).filter(Boolean);
  let left = pieces.reduce((sum, [a, b]) => sum + a.distanceTo(b), 0) / 2;
  for (const [a, b] of left > 15 ? pieces : []) {
    const length = a.distanceTo(b);
    if (length >= left) return a.add(b.subtract(a).multiplyBy(left / length));
    left -= length;
  }
}

/** The landmarks whose names hold a text, each name once but for sites; or those whose names are just that. */
function landmarksNamed(landmarks, text) {
  const key = plain(text), found = new Map();
  for (const [number, each] of landmarks.entries()) {
    if (!key || !each.key.includes(key)) continue;
    const id = each.kind === "site" ? number : each.kind + each.name;
    found.has(id) ? found.get(id).bounds.extend(each.bounds) : found.set(id, { ...each, bounds: L.latLngBounds(each.points) });
  }
  const exact = [...found.values()].filter((each) => each.key === key);
  return exact.length ? exact : [...found.values()];
}

/** Two coordinates, each with its `value` and any `side` (N, S, E or W); or null if the text is no such pair. */
function coordinatesIn(text) {
  text = text.normalize("NFKD").toUpperCase().replace(/[−–]/g, "-").replace(/(?<=\d)O/g, "°").replace(/[()[\]]/g, "").trim();
  if (!text.includes(".") && /^[^,]*\d,\d[^,]*[ ;][^,]*\d,\d[^,]*$|^[^,]*\d,\d+, [^,]*\d,\d[^,]*$/.test(text)) {
    text = text.replace(/(\d),(\d)/g, "$1.$2"); // decimal commas
  }
  const number = String.raw`\d+(?:\.\d*)?`, leads = /^[NSEW]/.test(text), side = String.raw`\s*([NSEW])?\s*`;
  const angle = String.raw`([-+]?)(${number})(?:\s*°(?:\s*(${number})\s*['′’](?:\s*(${number})\s*["″”'′’]*)?)?)?`;
  const one = leads ? side + angle : angle + side;
  const found = new RegExp(String.raw`^${one}(?:\s*[,;/]\s*|\s+|(?<=[NSEW]))${one}$`).exec(text);
  return found && [found.slice(1, 6), found.slice(6)].map((parts) => {
    const side = leads ? parts.shift() : parts.pop(), [sign, degrees, minutes = 0, seconds = 0] = parts;
    const south = sign === "-" || side === "S" || side === "W";
    return { value: (south ? -1 : 1) * (+degrees + minutes / 60 + seconds / 3600), side };
  });
}

/** The place of a pair: as latitude and longitude; or, if that is off the grid, the other way round; or as x and y. */
function placeOf(pair, grid) {
  const fits = ([lat, lng]) => !/[EW]/.test(lat.side ?? "") && !/[NS]/.test(lng.side ?? "") && Math.abs(lng.value) <= 360;
  const orders = [pair, [pair[1], pair[0]]].filter(fits);
  const places = orders.map(([lat, lng]) => grid.place({ lat: lat.value, lng: lng.value }));
  return places.find(Boolean) ?? (orders.length ? null : grid.projected(pair[0].value, pair[1].value));
}

function degreesText({ lat, lng }) {
  const east = ((((lng + 180) % 360) + 360) % 360) - 180;
  return `${Math.abs(lat).toFixed(5)}° ${lat < 0 ? "S" : "N"}, ${Math.abs(east).toFixed(5)}° ${east < 0 ? "W" : "E"}`;
}
