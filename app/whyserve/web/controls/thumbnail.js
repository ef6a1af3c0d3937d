// A tensor as a small grey image, to choose a sample by.

import { h } from "../dom.js";

const MOST_CHANNELS = 4;

export function thumbnail(tensor, shape) {
  const values = tensor.flat(Infinity);
  const axes = shape.filter((length) => length > 1);
  const channelsLast = axes.length > 2 && axes.at(-1) <= MOST_CHANNELS && axes[0] > MOST_CHANNELS;
  const channels = channelsLast ? axes.pop() : 1;
  const [width = 1, height = 1] = axes.reverse();
  const sums = new Float64Array(width * height);
  for (const [at, value] of values.entries()) sums[Math.floor(at / channels) % sums.length] += value;

  const low = sums.reduce((a, b) => Math.min(a, b));
  const span = sums.reduce((a, b) => Math.max(a, b)) - low || 1;
  const image = new ImageData(width, height);
  sums.forEach((sum, at) => {
    const grey = (255 * (sum - low)) / span;
    image.data.set([grey, grey, grey, 255], 4 * at);
  });
  const canvas = h("canvas", { width, height });
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}
