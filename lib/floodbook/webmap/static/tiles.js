// Rasters drawn on the map's tiles, pixel by pixel, from the grid's own cells.

const TILE = 256, SPAN = TILE + 2; // with a pixel more on each side, to find edges by

/** A colour as the four bytes of a pixel. */
function pixel(colour, alpha = 255) {
  const rgb = parseInt(colour.slice(1), 16);
  return new Uint32Array(new Uint8Array([rgb >> 16, (rgb >> 8) & 255, rgb & 255, alpha]).buffer)[0];
}

/** The code under each pixel of a tile, from the first patch that reaches it; and which patch that was. */
function sample(grid, tile, patches) {
  const codes = new Uint32Array(SPAN * SPAN), owners = new Uint8Array(SPAN * SPAN), size = TILE * 2 ** tile.z;
  const origin = [tile.x * TILE - 1, tile.y * TILE - 1];
  const [[left, top], [right, bottom]] = grid.box.map((corner) =>
    corner.map((value, axis) => Math.min(Math.max(Math.round(value * size - origin[axis]), 0), SPAN)));
  const exact = (x, y) => grid.toCells((origin[0] + x + 0.5) / size, (origin[1] + y + 0.5) / size);
  for (let y = top; y < bottom; y++) {
    for (let start = left; start < right; start += 64) { // along which the projection is straight enough
      const end = Math.min(start + 64, right), [c0, r0] = exact(start, y), [c1, r1] = exact(end, y);
      for (let x = start; x < end; x++) {
        const share = (x - start) / (end - start), column = c0 + share * (c1 - c0), row = r0 + share * (r1 - r0);
        for (let owner = 0; owner < patches.length && column < grid.width && row < grid.height; owner++) {
          const index = patches[owner].index(column, row);
          if (index < 0) continue;
          codes[y * SPAN + x] = patches[owner].codes[index];
          owners[y * SPAN + x] = owner;
          break;
        }
      }
    }
  }
  return { codes, owners };
}

/** A layer whose `paint(tile)` gives the function that colours each pixel, by its index, x and y. */
function canvasLayer(grid, zIndex, paint) {
  const layer = L.gridLayer({ bounds: grid.bounds, noWrap: true, zIndex, maxZoom: 30, updateWhenZooming: false });
  layer._wrapCoords = (tile) => tile;
  layer._isValidTile = (tile) => [tile.x, tile.y].every((at, axis) =>
    (at + 1) / 2 ** tile.z > grid.box[0][axis] && at / 2 ** tile.z < grid.box[1][axis]); // past 180° too
  layer.createTile = (tile) => {
    const canvas = Object.assign(document.createElement("canvas"), { width: TILE, height: TILE });
    const image = new ImageData(TILE, TILE), pixels = new Uint32Array(image.data.buffer), colour = paint(tile);
    for (let y = 0; y < TILE; y++) for (let x = 0; x < TILE; x++) pixels[y * TILE + x] = colour((y + 1) * SPAN + x + 1, x, y);
    canvas.getContext("2d").putImageData(image, 0, 0);
    return canvas;
  };
  return layer;
}

/** The `patches()` in the colours of their legend. */
function legendLayer(grid, patches) {
  return canvasLayer(grid, 3, (tile) => {
    const own = patches(), { codes, owners } = sample(grid, tile, own), known = own.map(() => new Map());
    return (index) => {
      const code = codes[index], patch = own[owners[index]], colours = known[owners[index]];
      if (code && !colours.has(code)) {
        const colour = patch.entry(patch.value(code))?.[1];
        colours.set(code, colour ? pixel(colour) : 0);
      }
      return code && colours.get(code);
    };
  });
}

/** The bare land under every layer, and the shadows over them. */
function reliefLayers(grid, patch) {
  const drawn = (zIndex, colour) => canvasLayer(grid, zIndex, (tile) => {
    const { codes } = sample(grid, tile, [patch]);
    return (index) => codes[index] && colour(patch.value(codes[index]));
  });
  const land = pixel("#ebebeb"), shadows = Array.from({ length: 101 }, (_, dark) => pixel("#000000", 1.8 * dark));
  return [drawn(2, () => land), drawn(4, (dark) => shadows[dark])];
}

/** Each doubt, hatched and outlined. Cells are joined until each fills two pixels, so that none is lost. */
function doubtLayer(grid, patches, doubts) {
  const hatches = doubts.map(({ hatch: [, colour, pattern, pitch, width] }) =>
    ({ colour: pixel(colour), slant: pattern.includes("/") ? 1 : -1, pitch: pitch > 8 ? 16 : 8, width }));
  const light = pixel("#ffffff", 190); // beside each stripe, so that it shows on the darkest class
  const bits = (patch) => {
    const of = [0, 1, 2, 3, 4].map((code) =>
      doubts.reduce((sum, { codes }, place) => sum | (codes.includes(patch.value(code)) << place), 0));
    return (patch.bits ??= Object.assign(new Patch(), patch, { codes: Uint8Array.from(patch.codes).map((code) => of[code]) }));
  };
  return canvasLayer(grid, 5, (tile) => {
    const cellPixels = ((grid.box[1][0] - grid.box[0][0]) * TILE * 2 ** tile.z) / grid.width;
    const seen = (patch) => (patch.step * cellPixels >= 1.5 || patch.width < 2 ? patch : seen(patch.halved()));
    const { codes } = sample(grid, tile, patches().map((patch) => seen(bits(patch))));
    return (index, x, y) => {
      const inner = codes[index] && codes[index - 1] & codes[index + 1] & codes[index - SPAN] & codes[index + SPAN];
      for (let place = hatches.length - 1; codes[index] && place >= 0; place--) {
        const { colour, slant, pitch, width } = hatches[place], bit = 1 << place;
        const phase = codes[index] & bit ? inner & bit && (TILE + x + slant * y) % pitch : pitch;
        if (phase <= width) return phase < width ? colour : light;
      }
      return 0;
    };
  });
}
