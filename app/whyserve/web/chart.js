// Draws the server's Vega-Lite specs at the width that the page has for them.

import { byId, h, replace } from "./dom.js";

const CARD_PADDING = 42;
const NARROW = 560;

/** A figure whose chart is already drawn, so that a new result never flashes empty. */
export async function figure(spec, ...controls) {
  const { title, ...chart } = spec;
  const canvas = h("div", { class: "chart" });
  let width = Math.max(byId("output").clientWidth - CARD_PADDING, 240);
  await draw(canvas, chart, width);
  const observer = new ResizeObserver(([{ contentRect }]) => {
    if (contentRect.width && Math.abs(contentRect.width - width) > 24) {
      width = contentRect.width;
      draw(canvas, chart, width);
    }
  });
  observer.observe(canvas);
  const words = h("div", {}, h("h2", {}, title.text), h("p", { class: "note" }, title.subtitle.join(" ")));
  const caption = h("figcaption", {}, words, controls);
  return h("figure", { class: "card", "data-kind": spec.usermeta.kind }, caption, canvas);
}

async function draw(canvas, chart, width) {
  const holder = h("div");
  const runtime = vega.parse(vegaLite.compile(fitted(chart, width)).spec);
  const view = new vega.View(runtime, { renderer: "svg", container: holder, tooltip });
  await view.runAsync();
  replace(canvas, holder);
}

function fitted(chart, width) {
  // Each row's key holds a second, shorter label.
  const isOfLabel = (key) => width < NARROW && (key === "labelExpr" || key === "expr");
  const labelled = (key, value) => (isOfLabel(key) ? value.replace(")[1]", ")[2]") : value);
  const spec = { ...JSON.parse(JSON.stringify(chart), labelled), padding: 2, background: "transparent" };
  if (spec.layer) {
    if (width < NARROW) {
      spec.config.axis.labelFontSize = 10;
      spec.config.axisX = { titleAnchor: "end", titleFontSize: 11 }; // it may be wider than its axis
      spec.config.text = { ...spec.config.text, fontSize: 10 };
      // There is no room for the interval's figure. Its whisker, the tooltip and the table have it.
      for (const bar of spec.data?.values ?? []) bar.text &&= bar.text.split(/ ± | \(/)[0];
    }
    if (spec.usermeta.kind === "cohorts") fitCohorts(spec, width);
    return { ...spec, width, autosize: { type: "fit-x", contains: "padding" } };
  }
  const { hconcat, ...rest } = spec;
  return hconcat && width < NARROW ? { ...rest, vconcat: hconcat } : spec;
}

/** Where columns are narrow, their names are turned upright. Figures that don't fit are left to the tooltip. */
function fitCohorts(spec, width) {
  const room = (width - (width < NARROW ? 140 : 250)) / new Set(spec.data.values.map(({ cohort }) => cohort)).size;
  const upright = { labelAngle: -90, labelAlign: "left", labelBaseline: "middle", labelPadding: 6 };
  if (room < 84)
    Object.assign(spec.encoding.x.axis, upright, { labelExpr: "replace(slice(datum.value, 2), '\\t', ' (') + ')'" });
  if (room < (width < NARROW ? 34 : 42)) spec.layer.pop();
}

function tooltip(_handler, event, _item, text) {
  const box = byId("tooltip");
  box.hidden = text === null || text === undefined;
  box.textContent = text;
  box.style.left = `${Math.min(event.clientX + 12, innerWidth - box.offsetWidth - 8)}px`;
  box.style.top = `${event.clientY + 16}px`;
}
