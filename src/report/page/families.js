// Families are the tasks that share a colour, and a row of "Requested and used": a category, an
// array, or single tasks whose names differ only in a number that counts them.

const FAMILY_TONES = 9; // the last is shared by all smaller families
const UNLISTED = {name: "unlisted tasks", work: 0, tone: `family-${FAMILY_TONES - 1}`};

// A number with so few values names different things, as in stage1 and stage2. It may have more of
// them if one task comes after another that differs in it.
const MOST_KINDS = 4;
const MOST_STEPS = 20;

const stemOf = name => name.replace(/\d+/g, "0");
const numbersIn = name => name.match(/\d+/g) ?? [];

// For each stem, what is known of the numbers in its names.
function surveyNumbers(defs) {
  const byStem = new Map();
  for (const {name, after} of defs) {
    const stem = stemOf(name), numbers = numbersIn(name);
    if (!byStem.has(stem))
      byStem.set(stem, numbers.map(() => ({seen: new Set(), most: MOST_KINDS})));
    const before = stemOf(after) === stem ? numbersIn(after) : numbers;
    byStem.get(stem).forEach((place, index) => {
      if (place.seen.size <= MOST_STEPS) place.seen.add(numbers[index]);
      if (before[index] !== numbers[index]) place.most = MOST_STEPS;
    });
  }
  return byStem;
}

function maskCounters(name, places) {
  let index = 0;
  const masked = name.replace(/\d+/g, digits => {
    const {seen, most} = places[index++];
    return seen.size > most ? "#" : digits;
  });
  return masked === "#" ? "numbered tasks" : masked;
}

// Gives each definition its family, and returns them all.
function gatherFamilies(defs) {
  const numbers = surveyNumbers(defs.filter(def => !def.category && !def.isArray));
  const families = new Map();
  for (const def of defs) {
    const name = def.category ||
      (def.isArray ? def.name : maskCounters(def.name, numbers.get(stemOf(def.name))));
    if (!families.has(name)) families.set(name, {name, work: 0, tasks: []});
    def.family = families.get(name);
  }
  return [...families.values()];
}

// Puts the families that did most work first.
function giveTones(families) {
  families.sort((a, b) => b.work - a.work).forEach((family, place) => {
    family.tone = `family-${Math.min(place, FAMILY_TONES - 1)}`;
  });
}
