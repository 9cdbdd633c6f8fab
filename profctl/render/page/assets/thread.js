// One thread's numbers, as lanes.py packs them, and the trees that they make.

const described = ([name, kind, origin, printed = name]) => ({ name, kind, origin, printed });
const isScript = ({ kind }) => kind === "js" || kind === "other";
const NO_SCRIPT = described(["(no JavaScript)", "other", ""]);

class Thread {
  constructor(packed, slots, states) {
    Object.assign(this, packed, { slots, states, functions: packed.functions.map(described) });
  }

  // Calls `visit(stack, state, slot, microseconds)` for each cell.
  #eachCell(visit) {
    const { steps, us, slots, states } = this;
    for (let cell = 0, key = 0; cell < steps.length; cell++) {
      key += steps[cell];
      const rest = Math.floor(key / slots);
      visit(Math.floor(rest / states), rest % states, key % slots, us[cell]);
    }
  }

  // Milliseconds, by state and then by slot.
  statesBySlot() {
    const found = Array.from({ length: this.states }, () => new Float64Array(this.slots));
    this.#eachCell((_, state, slot, us) => (found[state][slot] += us / 1000));
    return found;
  }

  // Microseconds by stack, in the slots from `from` up to `to`.
  #ownTimes({ from, to, counted }) {
    const own = new Float64Array(this.up.length);
    this.#eachCell((stack, state, slot, us) => {
      if (from <= slot && slot < to && counted.includes(state)) own[stack] += us;
    });
    return own;
  }

  // The milliseconds in the matching functions. A stack counts once, however many of them it has.
  timeIn(matches, view) {
    const isMatch = this.functions.map((f) => (!view.isScriptOnly || isScript(f)) && matches(f));
    if (!isMatch.includes(true)) return 0;
    const own = this.#ownTimes(view);
    const isInside = new Uint8Array(own.length);
    let us = 0;
    for (let stack = 1; stack < own.length; stack++) {
      isInside[stack] = isMatch[this.function[stack]] || isInside[stack - this.up[stack]];
      if (isInside[stack]) us += own[stack];
    }
    return us / 1000;
  }

  // The stacks that have time in this view, as a tree for FlameGraph. Its nodes also have `kind`,
  // `origin`, `printed` and `self`.
  tree(view) {
    const { isInverted, isScriptOnly } = view;
    const own = this.#ownTimes(view);
    // For each stack, the nearest one at or above it that is shown.
    const shown = new Int32Array(own.length);
    const above = (stack) => shown[stack - this.up[stack]];
    const functionOf = (stack) => this.functions[this.function[stack]];
    for (let stack = 1; stack < own.length; stack++) {
      const isShown = !isScriptOnly || isScript(functionOf(stack));
      shown[stack] = isShown ? stack : above(stack);
    }
    const paths = [];
    own.forEach((us, stack) => {
      if (!us) return;
      const path = [];
      for (let at = shown[stack]; at; at = above(at)) path.push(this.function[at]);
      if (isScriptOnly && !path.length) path.push(-1);
      paths.push({ us, path: isInverted ? path : path.reverse() });
    });

    const sum = (some) => some.reduce((total, { us }) => total + us, 0) / 1000;
    const node = (key, about, members, depth) => {
      let children;
      const value = sum(members);
      const ending = () => sum(members.filter(({ path }) => path.length === depth));
      return {
        ...about, key, value,
        get self() {
          return !isInverted ? ending() : depth === 1 ? value : 0;
        },
        get children() {
          return (children ??= childrenOf(members, depth));
        },
      };
    };
    const childrenOf = (members, depth) => {
      const groups = new Map();
      for (const member of members) {
        const key = member.path[depth];
        if (key !== undefined) (groups.get(key) ?? groups.set(key, []).get(key)).push(member);
      }
      return [...groups]
        .map(([key, group]) => node(key, this.functions[key] ?? NO_SCRIPT, group, depth + 1))
        .sort((a, b) => b.value - a.value);
    };
    const about = described([this.name, "root", `${this.process}, ${this.ids}`]);
    return node("root", about, paths, 0);
  }
}
