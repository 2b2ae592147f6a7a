// Where the grid lies, and what its cells hold: the other side of packing.py.

async function inflate(text) {
  const letters = atob(text), bytes = new Uint8Array(letters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = letters.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate")));
}

/** A function of x and y, from a pair of Chebyshev series over a box. */
function fromSeries({ box: [low, high], series }) {
  const count = Math.sqrt(series[0].length);
  const terms = (value, axis) => {
    const t = [1, (2 * (value - low[axis])) / (high[axis] - low[axis]) - 1];
    for (let k = 2; k < count; k++) t.push(2 * t[1] * t[k - 1] - t[k - 2]);
    return t;
  };
  return (x, y) => {
    const u = terms(x, 0), v = terms(y, 1);
    return series.map((weights) => {
      let sum = 0;
      for (let i = 0; i < count; i++) for (let j = 0; j < count; j++) sum += weights[i * count + j] * u[i] * v[j];
      return sum;
    });
  };
}

/** Places are [column, row], with fractions; the world is Web Mercator, from 0 to 1. */
class Grid {
  constructor(given) {
    Object.assign(this, given, { box: given.toCells.box });
    [this.toCells, this.toWorld] = [given.toCells, given.toWorld].map(fromSeries);
    this.bounds = L.latLngBounds(this.box.map((corner) => Grid.degrees(...corner)));
  }

  static degrees(x, y) {
    return L.latLng((Math.atan(Math.sinh(Math.PI * (1 - 2 * y))) * 180) / Math.PI, 360 * x - 180);
  }

  latLng(place) {
    return Grid.degrees(...this.toWorld(...place));
  }

  /** The place at some degrees, or null off the grid. With `nearest`, the nearest within the grid's box instead. */
  place({ lat, lng }, nearest = false) {
    const middle = this.bounds.getCenter().lng, turned = lng - 360 * Math.round((lng - middle) / 360);
    const world = [turned / 360 + 0.5, 0.5 - Math.asinh(Math.tan((lat * Math.PI) / 180)) / (2 * Math.PI)];
    const within = world.map((value, axis) => Math.min(Math.max(value, this.box[0][axis]), this.box[1][axis]));
    const place = this.toCells(...within);
    return nearest || (Math.abs(lat) < 90 && `${within}` === `${world}` && this.holds(place)) ? place : null;
  }

  /** The place at an x and y of the grid's own CRS, or null. */
  projected(x, y) {
    const [west, north, size] = this.corner, place = [(x - west) / size, (north - y) / size];
    return this.holds(place) ? place : null;
  }

  holds([column, row]) {
    return column >= 0 && row >= 0 && column < this.width && row < this.height;
  }

  /** The window of cells that holds some bounds. */
  window(bounds) {
    const corners = ["NorthWest", "NorthEast", "SouthWest", "SouthEast"].map((name) => this.place(bounds[`get${name}`](), true));
    const [[left, right], [top, bottom]] = [this.width, this.height].map((size, axis) => {
      const along = corners.map((corner) => Math.min(Math.max(corner[axis], 0), size));
      return [Math.floor(Math.min(...along)), Math.ceil(Math.max(...along))];
    });
    return [left, top, right - left, bottom - top];
  }
}

/** A rectangle of a raster, each of whose values stands for `step` × `step` cells. */
class Patch {
  static async from(packed) {
    const planes = new Uint8Array(await (await inflate(packed.bytes)).arrayBuffer());
    const count = packed.width * packed.height;
    const codes = new Uint32Array(count);
    for (let i = 0, code = 0; i < count; i++) {
      let zigzag = 0;
      for (let at = i, shift = 0; at < planes.length; at += count, shift += 8) zigzag |= planes[at] << shift;
      codes[i] = code += (zigzag >>> 1) ^ -(zigzag & 1);
    }
    return Object.assign(new Patch(), packed, { bytes: null, codes });
  }

  /** Where a place lies among the values, or -1. */
  index(column, row) {
    const x = (column - this.column) / this.step, y = (row - this.row) / this.step;
    return x >= 0 && y >= 0 && x < this.width && y < this.height ? (y | 0) * this.width + (x | 0) : -1;
  }

  value(code) {
    return code ? (code + this.base) / 10 ** this.digits : NaN;
  }

  /** The legend's entry for a value: [its code or its greatest value, its colour, its label]. */
  entry(value) {
    const { classes, entries } = this.legend;
    return isNaN(value) ? undefined : entries.find(([own]) => (classes ? value === own : value <= (own ?? Infinity)));
  }

  /** The four corners of the cells that have a value. */
  corners() {
    const [low, high] = [[this.width, this.height], [0, 0]];
    for (let y = 0, i = 0; y < this.height; y++) {
      for (let x = 0; x < this.width; x++) {
        if (this.codes[i++]) [low[0], low[1], high[0], high[1]] = [Math.min(low[0], x), Math.min(low[1], y), Math.max(high[0], x + 1), y + 1];
      }
    }
    return [low, high].flatMap(([x]) => [low, high].map(([, y]) => [x * this.step, y * this.step]));
  }

  /** A patch with half as many values each way, each of which joins the bits of four. */
  halved() {
    if (this.half) return this.half;
    const width = Math.ceil(this.width / 2), height = Math.ceil(this.height / 2), codes = new Uint8Array(width * height);
    for (let y = 0, i = 0; y < this.height; y++) {
      for (let x = 0; x < this.width; x++) codes[(y >> 1) * width + (x >> 1)] |= this.codes[i++];
    }
    return (this.half = Object.assign(new Patch(), this, { width, height, codes, step: 2 * this.step }));
  }
}
