import { sortBy } from "lodash-es";

export function discountFor(item, rounds) {
  let discount = 0;
  for (let round = 0; round < rounds; round++) {
    discount = (discount * 31 + item.id + round) % 97;
  }
  return discount;
}

export class Basket {
  constructor(items) {
    this.items = items;
  }

  reprice(rounds) {
    const priced = this.items.map((item) => ({ ...item, price: discountFor(item, rounds) }));
    return sortBy(priced, "price");
  }
}

export const searchCatalogue = (text) => {
  const until = performance.now() + 250;
  let matches = 0;
  while (performance.now() < until) {
    for (let index = 0; index < 20000; index++) matches += (index * text.length) % 3;
  }
  return matches;
};

export const history = [];

export function rememberVisits(count) {
  for (let visit = 0; visit < count; visit++) {
    history.push({ visit, trail: [visit, visit + 1] });
  }
}
