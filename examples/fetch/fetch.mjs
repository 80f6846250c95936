// Adds up a week of readings. Nothing here knows about rate limits: only the base URL changed.
//
//   cupo serve examples/minute-and-day.yaml --demo &
//   cupo pace http://127.0.0.1:8080 --policy examples/minute-and-day.yaml &
//   API_KEY=demo-key node examples/fetch/fetch.mjs
const base = process.env.API_URL ?? "http://127.0.0.1:8081";
const headers = { Authorization: process.env.API_KEY };

let url = `${base}/readings?from=2025-03-01&to=2025-03-08&resolution=hourly`;
let pages = 0;
const readings = [];
while (url) {
  const response = await fetch(url, { headers });
  if (!response.ok) throw new Error(`${response.status}: ${await response.text()}`);
  readings.push(...(await response.json()).data);
  pages++;
  url = response.headers.get("Link")?.match(/<([^>]*)>; rel="next"/)?.[1];
}

const litres = readings.reduce((sum, reading) => sum + reading.litres, 0);
console.log(`${readings.length} readings in ${pages} pages: ${litres} litres`);
