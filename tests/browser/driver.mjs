// Lets the Rust tests use Playwright. Each line on stdin is one call, and is answered by one line on stdout.

import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const [packages, executablePath] = process.argv.slice(2);
const require = createRequire(`${packages}/`);
const browser = await require("playwright-core").chromium.launch({
  executablePath,
  // Names in .test lead to loopback, and no other name leads anywhere.
  args: [
    "--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
    "--disable-quic",
  ],
});

const tabs = [];

async function addTab(context) {
  const tab = { page: await context.newPage(), errors: [], requests: [] };
  tab.page.setDefaultTimeout(50_000);
  tab.page.on("pageerror", (error) => tab.errors.push(error.stack ?? String(error)));
  tab.page.on("dialog", (dialog) => tab.errors.push(`a dialog: ${dialog.message()}`) && dialog.dismiss());
  tab.page.on("console", (message) => {
    // The page shows a failed request itself.
    const isNews = message.type() === "error" && !message.text().startsWith("Failed to load resource");
    if (isNews) tab.errors.push(message.text());
  });
  tab.page.on("request", (request) => tab.requests.push(request.url()));
  return tabs.push(tab) - 1;
}

const calls = {
  newProfile: async (_, options) => addTab(await browser.newContext({ ...options, ignoreHTTPSErrors: true })),
  newTab: ({ page }) => addTab(page.context()),
  errors: (tab) => tab.errors.splice(0),
  requests: (tab) => tab.requests.splice(0),
  page: async ({ page }, method, ...values) => void (await page[method](...values)),
  context: ({ page }, method, ...values) => page.context()[method](...values),
  keyboard: ({ page }, method, ...values) => page.keyboard[method](...values),
  mouse: ({ page }, method, ...values) => page.mouse[method](...values),
  element: ({ page }, selector, method, ...values) => page.locator(selector)[method](...values),
  evaluate: ({ page }, expression) => page.evaluate(expression),
  async download({ page }, selector, path) {
    const [download] = await Promise.all([page.waitForEvent("download"), page.click(selector)]);
    await download.saveAs(path);
    return download.suggestedFilename();
  },
  // The next such request reaches the broker, and its reply is lost.
  async loseReply({ page }, pattern) {
    await page.route(pattern, (route) => route.fetch().then(() => route.abort()), { times: 1 });
  },
  async axe({ page }) {
    await page.evaluate(require("axe-core").source);
    const { violations } = await page.evaluate("axe.run({ preload: false })");
    const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
    return serious.flatMap(({ id, nodes }) =>
      nodes.slice(0, 3).map((node) => `${id}: ${node.html} ${node.failureSummary}`),
    );
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const [tab, name, ...values] = JSON.parse(line);
  try {
    console.log(JSON.stringify({ value: await calls[name](tabs[tab], ...values) }));
  } catch (error) {
    console.log(JSON.stringify({ error: String(error) }));
  }
}
await browser.close();
