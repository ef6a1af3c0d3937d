// A tensor as a small grey image or as lines, to choose a sample by.

import { h } from "../dom.js";

const MOST_CHANNELS = 4;
const COLORS = ["#0072b2", "#d55e00", "#56616e"];
const [SIDE, MARGIN] = [120, 12];

/** The first few series of a sequence, each on its own scale. `axes` are the model's two. */
export function sparklines(tensor, [first, second]) {
  const isStepsFirst = typeof first[0] === "number" || typeof second[0] !== "number";
  const series = isStepsFirst ? tensor[0].map((_, at) => tensor.map((step) => step[at])) : tensor;
  const canvas = h("canvas", { width: SIDE, height: SIDE, class: "lines" });
  const pen = canvas.getContext("2d");
  const place = (share) => MARGIN + (SIDE - 2 * MARGIN) * (share || 0);
  for (const [at, values] of series.slice(0, COLORS.length).entries()) {
    const [low, high] = [Math.min, Math.max].map((pick) => values.reduce((a, b) => pick(a, b)));
    Object.assign(pen, { strokeStyle: COLORS[at], lineWidth: 4, lineJoin: "round" }).beginPath();
    for (const [step, value] of values.entries())
      pen.lineTo(place(step / (values.length - 1)), place((high - value) / (high - low)));
    pen.stroke();
  }
  return canvas;
}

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
