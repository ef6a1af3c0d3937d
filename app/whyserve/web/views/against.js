// Why this and not that: a second row, which takes the background's place.

import { choiceInput } from "../controls/inputs.js";
import { rowForm } from "../controls/row.js";
import { card, h, note } from "../dom.js";
import { longTable } from "../lists.js";
import { rowOf, sampleAt } from "../rows.js";
import { current, edit, isObject, same } from "../state.js";
import { briefly, counted, number, withError, withoutRounding } from "../wording.js";

export const hasAgainst = ({ against }) => against !== null && against !== undefined;

export function againstControl(model) {
  function set(isWanted) {
    const isFirst = same(rowOf(model, current().row), model.samples[0]);
    edit({ against: isWanted ? sampleAt(model, isFirst && model.samples.length > 1 ? 1 : 0) : null });
  }
  const choice = choiceInput(
    "Explain against",
    [
      [false, "typical rows"],
      [true, "another row"],
    ],
    set,
  );
  const form = rowForm(model, { title: "The other row", key: "against", requestField: "against" });
  const onclick = () => edit({ row: current().against, against: current().row ?? 0, was: null });
  form.element.append(h("button", { onclick }, "Swap the two rows"));
  const element = h("div", { class: "stack" }, card(choice.element));
  return {
    element,
    mark: form.mark,
    show(state) {
      choice.show(hasAgainst(state));
      if (!hasAgainst(state)) return form.element.remove();
      if (!form.element.isConnected) element.append(form.element);
      form.show(state);
    },
  };
}

/** Both values of each feature, if the result is against another row. */
export function bothRows({ request }, explanation) {
  const [other] = request.against ?? [];
  if (!other) return null;
  const { attributions, prediction, base_value: base, output } = withoutRounding(explanation);
  const [first] = attributions;
  const scores = `For “${output}”, this row scores ${number(prediction)} and the other row ${number(base)}.`;
  const title = h("h2", {}, "Why this row and not the other");
  if (first.picture || first.elements) return card(title, note(`${scores} The map shows what makes the difference.`));
  if (request.by) return card(title, note(`${scores} The chart shows what makes the difference.`));
  // A group's value holds its columns.
  const theirs = ({ feature, value }) =>
    isObject(value) ? Object.fromEntries(Object.keys(value).map((name) => [name, other[name]])) : other[feature];
  const differing = attributions.filter((entry) => !same(entry.value, theirs(entry)));
  const rows = differing.map((entry) => [
    entry.feature,
    briefly(entry.value),
    briefly(theirs(entry)),
    withError(entry.attribution, entry.stderr),
  ]);
  const alike = attributions.length - differing.length;
  return card(
    title,
    note(scores, rows.length ? " The attributions share out that difference." : ""),
    rows.length > 0 && longTable("Both rows", ["Feature", "This row", "The other row", "#Attribution"], rows),
    alike > 0 && note(`The rows agree in ${rows.length ? counted(alike, "more feature") : "every feature"}.`),
  );
}
