// Grafana's own library works out the colours and texts here, as it does in the browser.
const assert = require('node:assert/strict');
const fs = require('node:fs');
const { test } = require('node:test');

// React's hooks load first, while there is no window, so that they do not look for a document.
require('react-use');
globalThis.window = { addEventListener() {}, localStorage: {} };
globalThis.navigator ??= { languages: ['en'] };
const grafana = require('@grafana/data');

const theme = grafana.createTheme();
const read = (path) => fs.readFileSync(`${__dirname}/${path}`, 'utf8');
const panels = fs.readdirSync(`${__dirname}/dashboards`).flatMap((file) => JSON.parse(read(`dashboards/${file}`)).panels);
const pageColors = Object.fromEntries(
  [...read('../internal/ui/style.css').matchAll(/^\.(\w+) \{ --mark: (#\w+);/gm)].map(([, name, color]) => [name, color]),
);

const states = ['idle', 'learning', 'healthy', 'degraded', 'saturated', 'contended', 'failing'];
const phases = ['transit', 'model_load', 'queue', 'prefill', 'held', 'decode'];
const labelValues = {
  state: states,
  outcome: ['ok', 'rejected', 'throttled', 'error', 'cancelled', 'interrupted'],
  part: ['batch', 'context', 'prompts', 'drafts', 'unexplained'],
  stage: ['waiting', 'decoding', 'unstreamed'],
};

// The application registers these settings; the library only applies them.
const registry = new grafana.FieldConfigOptionsRegistry(() =>
  ['unit', 'decimals', 'min', 'max', 'noValue', 'color', 'thresholds', 'mappings'].map((id) => ({
    id, path: id, name: id, process: grafana.identityOverrideProcessor, shouldApply: (field) => field.type === 'number',
  })),
);

function fieldConfig(panel) {
  const thresholds = { mode: 'absolute', steps: [{ value: -Infinity, color: 'green' }, { value: 80, color: 'red' }] };
  const config = structuredClone(panel.fieldConfig);
  config.defaults = { thresholds, color: { mode: 'thresholds' }, ...config.defaults };
  config.defaults.thresholds.steps[0].value = -Infinity;
  return config;
}

// show gives what a panel displays for series, each a name and a value.
function show(panel, series) {
  const options = { fieldConfig: fieldConfig(panel), replaceVariables: (text) => text, theme };
  const frames = series.map(([name, value]) => grafana.toDataFrame({
    fields: [{ name: 'Time', type: 'time', values: [0] }, { name: 'Value', type: 'number', values: [value], config: { displayNameFromDS: name } }],
  }));
  const data = grafana.applyFieldOverrides({ ...options, data: frames, fieldConfigRegistry: registry });
  return grafana.getFieldDisplayValues({ ...options, data, reduceOptions: { calcs: ['lastNotNull'] } }).map(({ display }) => display);
}

function find(title) {
  const panel = panels.find((p) => p.title.startsWith(title) && p.type !== 'row');
  assert.ok(panel, title);
  return panel;
}

test('no data never looks healthy', () => {
  const stats = panels.filter((panel) => panel.type === 'stat');
  assert.ok(stats.length > 0);
  for (const panel of stats) {
    assert.equal(show(panel, [])[0].color, pageColors.unknown, panel.title);
  }
  assert.match(show(find('Verdict'), [])[0].text, /^No data/);
  assert.equal(show(find('Not reporting'), [['not reporting', 2]])[0].color, pageColors.error);
});

test("each verdict has its words and the status page's colour", () => {
  for (const panel of [find('Verdict'), find('Verdict over time')]) {
    for (const state of states) {
      const code = panel.targets[0].expr.match(new RegExp(`state="${state}"\\} \\* (\\d)`))[1];
      const [shown] = show(panel, [['llama', Number(code)]]);
      assert.ok(shown.text.toLowerCase().startsWith(state), `${panel.title}: ${shown.text}`);
      assert.equal(shown.color, pageColors[state], `${panel.title}: ${state}`);
    }
  }
});

test("each state, outcome and stage has the status page's colour, wherever it stands", () => {
  for (const [label, values] of Object.entries(labelValues)) {
    const users = panels.filter((panel) => panel.targets?.some((target) => target.legendFormat.includes(`{{${label}}}`)));
    assert.ok(users.length > 0, label);
    for (const panel of users) {
      for (const order of [values, [...values].reverse(), values.slice(2)]) {
        const shown = show(panel, order.map((value) => [panel.targets[0].legendFormat.replace(`{{${label}}}`, value), 1]));
        assert.deepEqual(shown.map(({ color }) => color), order.map((value) => pageColors[value]), panel.title);
      }
    }
  }
});

test("phases stack in the order of time, in the status page's colours", () => {
  for (const [title, want] of [['Before the first token', phases.slice(0, -1)], ['The whole request', phases]]) {
    const panel = find(title);
    assert.deepEqual(panel.targets.map((target) => target.expr.match(/phase="(\w+)"/)[1]), want);
    assert.deepEqual(panel.targets.map((target) => target.refId), [...'ABCDEF'].slice(0, want.length));
    const shown = show(panel, panel.targets.map((target) => [target.legendFormat, 1]));
    assert.deepEqual(shown.map(({ color }) => color), want.map((phase) => pageColors[phase]), title);
  }
});

test('units read as they should', () => {
  for (const [title, value, want] of [
    ['Utilization now', 0.83, '83%'], ['Stability ratio', 1.5, '1.50 ×'], ['Output now', 1200, '1200 tok/s'], ['Held time', 0.25, '250 ms'],
  ]) {
    assert.equal(grafana.formattedValueToString(show(find(title), [['a', value]])[0]), want);
  }
});
