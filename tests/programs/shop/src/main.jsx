import { useState } from "react";
import { createRoot } from "react-dom/client";
import { Basket, rememberVisits, searchCatalogue } from "./prices.js";

const catalogue = Array.from({ length: 2000 }, (_, id) => ({ id, price: 0 }));

function Row({ item }) {
  return (
    <tr>
      <td>Item {item.id}</td>
      <td>{item.price}</td>
    </tr>
  );
}

function Shop() {
  const [items, setItems] = useState([]);
  const [matches, setMatches] = useState(0);

  function handleReprice() {
    // By the clock, so that this is the slowest interaction however fast the machine is.
    const until = performance.now() + 350;
    while (performance.now() < until) setItems(new Basket(catalogue).reprice(20000));
  }

  return (
    <main>
      <button id="reprice" onClick={handleReprice}>Reprice</button>
      <button id="remember" onClick={() => rememberVisits(20000)}>Remember</button>
      <input id="search" onChange={(event) => setMatches(searchCatalogue(event.target.value))} />
      <p>{matches} matches</p>
      <table>
        <tbody>
          {items.map((item) => <Row key={item.id} item={item} />)}
        </tbody>
      </table>
    </main>
  );
}

searchCatalogue("start");
createRoot(document.getElementById("root")).render(<Shop />);
