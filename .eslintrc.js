// The page's scripts become one, so each sees what the others declare at their top level.
const fs = require("fs");

const folder = "src/report/page";
const scripts = fs.readdirSync(`${__dirname}/${folder}`).filter(name => name.endsWith(".js"))
  .map(name => ({name, text: fs.readFileSync(`${__dirname}/${folder}/${name}`, "utf8")}));

const declaredIn = ({text}) =>
  [...text.matchAll(/^(?:const|let|function) (\w+)/gm)].map(match => match[1]);

function settingsFor(script) {
  const others = scripts.filter(other => other !== script);
  const usedElsewhere = declaredIn(script).filter(
    name => others.some(({text}) => new RegExp(`\\b${name}\\b`).test(text)));
  return {
    files: [`${folder}/${script.name}`],
    env: {browser: true},
    globals: Object.fromEntries(others.flatMap(declaredIn).map(name => [name, "readonly"])),
    rules: {"no-unused-vars": ["error", {varsIgnorePattern: `^(${usedElsewhere.join("|")})$`}]},
  };
}

module.exports = {
  root: true,
  extends: "eslint:recommended",
  env: {es6: true},
  parserOptions: {ecmaVersion: 2021, ecmaFeatures: {impliedStrict: true}},
  rules: {
    "eqeqeq": "error",
    "max-len": ["error", 100],
    "no-eval": "error",
    "no-var": "error",
    "prefer-const": "error",
    "semi": "error",
    // Users' text must stay text.
    "no-restricted-properties": [
      "error", ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map(property => ({property}))],
  },
  overrides: [...scripts.map(settingsFor), {files: [".eslintrc.js"], env: {node: true}}],
};
