// Filters, sorts and pages the cards.
const PAGE = 48;
const byId = (id) => document.getElementById(id);
const valuesOf = (card, field) => [card[field] ?? []].flat();
const labels = { kind: kindName, class: String, truth: String, flags: (flag) => flag.replace("_", " ") };
for (const [field, label] of Object.entries(labels)) {
  const values = [...new Set(data.cards.flatMap((card) => valuesOf(card, field)))].sort();
  byId(field).append(new Option("all", ""), ...values.map((value) => new Option(label(value), value)));
  byId(field).parentElement.hidden = !values.length;
}

const sortKeys = {
  "value for labelling": (card) => card.value,
  "order of the images": (card) => -card.place,
  score: (card) => card.score,
  size: (card) => place(card.box).width * place(card.box).height,
  ...Object.fromEntries(data.criteria.map((name, n) => [name, (card) => card.criteria?.[n]])),
};
byId("sort").append(...Object.keys(sortKeys).map((name) => new Option(name)));

let matching = [];

function showMore() {
  const gallery = byId("gallery");
  gallery.append(...matching.slice(gallery.children.length, gallery.children.length + PAGE).map(draw));
  byId("more").hidden = gallery.children.length >= matching.length;
}

function update() {
  const text = byId("file").value.toLowerCase();
  const fits = (card, field) => !byId(field).value || valuesOf(card, field).includes(byId(field).value);
  const sign = byId("reverse").checked ? 1 : -1;
  // Cards without the value go last, either way round.
  const key = (card) => sign * (sortKeys[byId("sort").value](card) ?? sign * 1e30);
  matching = data.cards
    .filter((card) => card.file.toLowerCase().includes(text))
    .filter((card) => Object.keys(labels).every((field) => fits(card, field)))
    .sort((a, b) => key(a) - key(b));
  byId("count").value = `${matching.length} of ${data.cards.length} objects`;
  byId("gallery").replaceChildren();
  showMore();
}

byId("controls").addEventListener("input", update);
byId("controls").addEventListener("submit", (event) => event.preventDefault());
byId("more").addEventListener("click", showMore);
update();
