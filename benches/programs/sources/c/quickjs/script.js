// Objects, closures, typed arrays, maps and strings. The last expression is what the program prints.

class Node {
  constructor(key) { this.key = key; this.left = this.right = null; }
  insert(key) {
    const side = key < this.key ? "left" : "right";
    if (this[side]) this[side].insert(key); else this[side] = new Node(key);
  }
  get height() { return 1 + Math.max(this.left?.height ?? 0, this.right?.height ?? 0); }
}

function primesBelow(limit) {
  const isComposite = new Uint8Array(limit);
  let count = 0;
  for (let n = 2; n < limit; n++) {
    if (isComposite[n]) continue;
    count++;
    for (let multiple = 2 * n; multiple < limit; multiple += n) isComposite[multiple] = 1;
  }
  return count;
}

let state = 1;
const keys = Array.from({ length: 12000 }, () => state = state * 48271 % 2147483647);
const root = new Node(1 << 30);
keys.forEach(key => root.insert(key));

const counts = new Map();
const text = keys.map(key => (key % 5003).toString(36)).sort().join(" ");
for (const word of text.match(/[a-z]\w*/g)) counts.set(word, (counts.get(word) ?? 0) + 1);

JSON.stringify([root.height, primesBelow(300000), counts.size, keys.reduce((sum, key) => sum + Math.sqrt(key), 0)]);
